// One connection to kern-cell: a line goes in, and events come back until one ends the answer.
"use strict";

const { SandboxError } = require("./errors.js");
const { send } = require("./input.js");
const { parseEvent } = require("./protocol.js");

/** @import {Call} from "./call.js" */
/** @import {Event, Line} from "./protocol.js" */

/** The line did not reach kern-cell, so it can be sent again. */
class NotSent extends SandboxError {}

class Connection {
    /** @type {{call: Call, resolve: (last: Event | null) => void, reject: (error: unknown) => void} | null} */
    #answer = null;
    #partialLine = "";
    /** @type {Event | null | undefined} the answer to its own open line */
    ready;

    /** @param {import("node:net").Socket} socket */
    constructor(socket, input = socket) {
        this.socket = socket;
        this.input = input;
        socket.setEncoding("utf8").on("data", (text) => this.#read(`${text}`));
        socket.on("error", () => {}).on("end", () => socket.destroy());
        this.closed = new Promise((closed) => socket.on("close", () => closed(this.#answer?.resolve(null))));
    }

    /**
     * Resolves to the event that ends the answer, or to null if the connection ends first. An abort calls `stop`.
     * @type {(line: Line, call: Call, stop?: () => void) => Promise<Event | null>}
     */
    async ask(line, call, stop = () => this.close()) {
        call.check();
        const answer = new Promise((resolve, reject) => {
            this.#answer = { call, resolve, reject };
            if (typeof line === "string") this.input.write(line);
            else send(this.input, line).catch(reject);
        });
        // The event loop is held only while an answer or the end is awaited.
        this.socket.ref();
        const last = await call.wait(answer, stop).finally(() => {
            this.#answer = null;
            if (this.socket.writable) this.socket.unref();
        });
        // A socket fails only if what was written has not all been read. Otherwise it just ends.
        const cause = this.socket.errored;
        if (last || !cause || typeof line !== "string") return last;
        throw new NotSent(`cannot reach kern-cell: ${cause.message}`, { cause });
    }

    /** Ends the request under way, which still gets its verdict. */
    cancel() {
        if (this.socket.writable) this.socket.ref().write('{"cancel":true}\n');
    }

    /** Cancels the request under way and ends a kernel. Resolves once their boxes are gone. */
    close() {
        this.socket.ref().end();
        return this.closed;
    }

    /** @param {Event} event */
    async #answerTool(event) {
        const asked = this.#answer;
        if (!asked || !this.socket.writable) return;
        const line = await asked.call.callTool(event);
        // By now another request may be on its way, piece by piece.
        if (this.#answer === asked && this.socket.writable) this.socket.write(line);
    }

    /** @param {string} text */
    #read(text) {
        const lines = text.split("\n");
        lines[0] = this.#partialLine + lines[0];
        this.#partialLine = lines.pop() ?? "";
        try {
            for (const event of lines.map(parseEvent)) {
                if (event.event === "tool_call") this.#answerTool(event);
                else this.#answer?.call.hear(event);
                if (["ready", "verdict", "done", "error"].includes(event.event)) this.#answer?.resolve(event);
            }
        } catch (error) {
            this.#answer?.reject(error);
            this.socket.destroy();
        }
    }
}

exports.Connection = Connection;
exports.NotSent = NotSent;
