// A workspace, through kern-files(1) and kern-draft(1), which alone decide what a path may name.
"use strict";

const { once } = require("node:events");
const { PassThrough } = require("node:stream");
const { Call } = require("./call.js");
const { SandboxError } = require("./errors.js");
const { inMemory, piecesOf, send } = require("./input.js");

/** @import {FileOptions, Input} from "./index.js" */

/** Calls wait behind each other in this many lanes, so that a thousand at once do not use up Node's fds. */
const LANES = 16;

class Files {
    #session;
    /** @type {Map<unknown, Promise<unknown>>} the last call in each lane that is in use */
    #lanes = new Map();
    #calls = 0;

    /** @param {import("./session.js").Session} session */
    constructor(session) {
        this.#session = session;
    }

    /**
     * Resolves to the output. A `slow` call has a lane to itself, so that it holds up no other.
     * @type {(words: string[], path: string, how?: FileOptions & {input?: Input, slow?: boolean}) => Promise<Buffer>}
     */
    run(words, path, { input = "", slow = !inMemory(input), signal } = {}) {
        return this.#enqueue(() => this.#command(words, path), input, slow, signal);
    }

    /**
     * Resolves once the file is open. It takes no lane, as its reader may never come to the end.
     * @type {(path: string, options: FileOptions) => Promise<import("node:stream").Readable>}
     */
    async stream(path, { signal }) {
        const call = new Call({ signal }, this.#session.closer);
        call.check();
        await this.#reachBox();
        const { child, ended } = await this.#session.binary.start(this.#command(["read"], path));
        // kern-files ends when its reader is gone.
        const stop = () => child.stdout.destroy();
        // A failure before the caller listens must not end Node. Reading gives the same error.
        const stream = new PassThrough().on("close", stop).on("error", () => {});
        child.stdout.pipe(stream, { end: false });
        const done = call.wait(ended, stop).then((ending) => report("read", ending));
        done.then(
            () => stream.end(),
            (error) => stream.destroy(error),
        );
        await Promise.race([once(child.stdout, "data"), done]);
        return stream;
    }

    /** @type {(words: string[], paths?: string[]) => Promise<Buffer>} */
    draft(words, paths = []) {
        const { ready } = this.#session;
        if (!ready?.settings.draft) throw new SandboxError("the workspace has no draft; open the sandbox with draft: true");
        return this.#enqueue(() => ["draft", ...words, "--", ready.workspace, ...paths], "", true);
    }

    /** @type {(words: string[], path: string) => string[]} */
    #command(words, path) {
        const { ready } = this.#session;
        return ["files", ...words, "--json-errors", ...(ready?.file_options ?? []), "--", ready?.workspace, path];
    }

    /**
     * `command` is asked at the last moment, as a new kern-cell has a new socket.
     * @type {(command: () => string[], input: Input, slow: boolean, signal?: FileOptions["signal"]) => Promise<Buffer>}
     */
    #enqueue(command, input, slow, signal) {
        const lane = slow ? Symbol() : this.#calls++ % LANES;
        const call = Promise.resolve(this.#lanes.get(lane)).then(async () => {
            signal?.throwIfAborted();
            await this.#reachBox();
            return this.#spawn(command(), input, signal);
        });
        const leave = () => slow && this.#lanes.delete(lane);
        this.#lanes.set(lane, call.then(leave, leave));
        return call;
    }

    /** kern-files enters a lasting box through kern-cell, so that must be alive. */
    async #reachBox() {
        if (this.#session.ready?.settings.persist) await this.#session.revive();
    }

    /** @type {(verb: string, path: string) => void} */
    runSync(verb, path) {
        report(verb, this.#session.binary.runSync(this.#command([verb], path)));
    }

    /** Resolves once the calls made so far have ended. */
    settled() {
        return Promise.all(this.#lanes.values());
    }

    /** @type {(args: string[], input: Input, signal: FileOptions["signal"]) => Promise<Buffer>} */
    async #spawn(args, input, signal) {
        const verb = args[1];
        const { child, ended, close } = await this.#session.binary.start(args);
        /** @type {Buffer[]} */
        const chunks = [];
        child.stdout.on("data", (chunk) => chunks.push(chunk));
        try {
            const sent = Promise.race([send(child.stdin, piecesOf(input)), ended]);
            // close() waits for every call but a stream's, which might never end.
            await new Call({ signal }, inMemory(input) ? {} : this.#session.closer).wait(sent);
            // Without this byte on its --confirm-fd, input that was cut short replaces nothing.
            if (verb === "write") child.stdout.write("\n");
        } finally {
            // SIGTERM lets it take back what it has half done.
            await new Call({ signal }).wait(close(), () => child.kill("SIGTERM"));
        }
        report(verb, await ended);
        return Buffer.concat(chunks);
    }
}

/** @type {(verb: string, ending: import("./binary.js").Ending) => void} */
function report(verb, { said, failed }) {
    if (failed) throw failed;
    if (said) process.emitWarning(`${verb}: ${said}`, "SandboxWarning");
}

exports.Files = Files;
