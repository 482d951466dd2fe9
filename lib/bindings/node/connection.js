// One connection to kern-cell: a line goes in, and events come back until one ends the answer.
"use strict";

const { SandboxError } = require("./errors.js");
const { send } = require("./input.js");
const { parseEvent } = require("./protocol.js");

/** @import {Event, Line} from "./protocol.js" */

/** The line did not reach kern-cell, so it can be sent again. */
class NotSent extends SandboxError {}

class Connection {
    /** @type {{hear: (event: Event) => void, end: (error?: Error) => void} | null} */
    #answer = null;
    /** @type {Buffer[]} the start of a line */
    #partial = [];

    /** @param {import("node:net").Socket} socket */
    constructor(socket, input = socket) {
        this.socket = socket;
        this.input = input;
        socket.on("data", (chunk) => this.#read(chunk)).on("error", (error) => this.#answer?.end(error));
        this.closed = new Promise((closed) => socket.on("close", () => closed(this.#answer?.end())));
    }

    /**
     * Resolves to the event that ends the answer, or to null if the connection ends first. An abort calls `stop`.
     * @type {(line: Line, call: import("./call.js").Call, stop?: () => void) => Promise<Event | null>}
     */
    async ask(line, call, stop = () => this.close()) {
        let repeatable = typeof line === "string";
        const answer = () =>
            new Promise((resolve, reject) => {
                this.#answer = {
                    hear(event) {
                        repeatable = false;
                        call.hear(event);
                        if (["ready", "verdict", "error"].includes(event.event)) resolve(event);
                    },
                    end(cause) {
                        if (cause instanceof SandboxError) reject(cause);
                        else if (!cause || !repeatable) resolve(null);
                        else reject(new NotSent(`cannot reach kern-cell: ${cause.message}`, { cause }));
                    },
                };
                if (typeof line === "string") this.input.write(line);
                else send(this.input, line).catch(reject);
            });
        // The event loop is held only while an answer or the end is awaited.
        this.socket.ref();
        return call.during(answer, stop).finally(() => {
            this.#answer = null;
            if (this.socket.writable) this.socket.unref();
        });
    }

    /** Cancels the request under way and ends a kernel. Resolves once their boxes are gone. */
    close() {
        this.socket.ref().end();
        return this.closed;
    }

    /** @param {Buffer} chunk */
    #read(chunk) {
        let start = 0;
        try {
            for (let end; (end = chunk.indexOf("\n", start)) >= 0; start = end + 1) {
                const line = Buffer.concat([...this.#partial.splice(0), chunk.subarray(start, end)]);
                this.#answer?.hear(parseEvent(line.toString()));
            }
        } catch (error) {
            this.socket.destroy(/** @type {Error} */ (error));
        }
        if (start < chunk.length) this.#partial.push(chunk.subarray(start));
    }
}

exports.Connection = Connection;
exports.NotSent = NotSent;
