// A workspace, through kern-files(1), which alone decides what a path may name.
"use strict";

const { resolve } = require("node:path");
const { Call } = require("./call.js");
const { SandboxError } = require("./errors.js");
const { inMemory, piecesOf, send } = require("./input.js");

/** @import {FileInfo, Input} from "./index.js" */

/** Calls wait behind each other in this many lanes, so that a thousand at once do not use up Node's fds. */
const LANES = 16;
/** Its stdout is a socket. Without a byte on that, input that was cut short replaces nothing. */
const CONFIRM = "--confirm-fd=1";
const ARCHIVE = "the archive's path";

/** @type {(name: string, path: unknown) => string} */
function checkPath(name, path) {
    if (typeof path !== "string" || path.includes("\0"))
        throw new SandboxError(`${name} must be a string without NUL`);
    return path;
}

class Files {
    #binary;
    #workspace;
    #closer;
    /** @type {Map<unknown, Promise<unknown>>} the last call in each lane that is in use */
    #lanes = new Map();
    #calls = 0;

    /**
     * @param {import("./binary.js").Binary} binary
     * @param {string} workspace
     * @param {AbortController} closer
     */
    constructor(binary, workspace, closer) {
        this.#binary = binary;
        this.#workspace = workspace;
        this.#closer = closer;
    }

    /** @type {(path: string, data: Input) => Promise<void>} */
    async write(path, data) {
        await this.#run(["write", CONFIRM], checkPath("path", path), data, !inMemory(data));
    }

    /** @type {(path: string, maxBytes: number | null) => Promise<Buffer>} */
    async read(path, maxBytes) {
        if (maxBytes !== null && !(Number.isSafeInteger(maxBytes) && maxBytes >= 0))
            throw new SandboxError("maxBytes must be a whole number, 0 or more");
        const limit = maxBytes === null ? [] : [`--max-bytes=${maxBytes}`];
        return (await this.#run(["read", ...limit], checkPath("path", path))).stdout;
    }

    /** @type {(subdir: string) => Promise<FileInfo[]>} */
    async list(subdir) {
        const { stdout } = await this.#run(["list", "--json"], checkPath("subdir", subdir) || ".");
        const lines = stdout.toString().split("\n").filter(Boolean);
        return lines.map((line) => ({ ...JSON.parse(line), change: "created" }));
    }

    /** @type {(verb: "snapshot" | "restore", archive: string) => Promise<void>} */
    async archive(verb, archive) {
        warn(verb, await this.#run([verb], resolve(checkPath(ARCHIVE, archive)), "", true));
    }

    /** @type {(verb: "snapshot" | "restore", archive: string) => void} */
    archiveSync(verb, archive) {
        const path = resolve(checkPath(ARCHIVE, archive));
        const done = this.#binary.runSync(["files", verb, "--", this.#workspace, path]);
        if (done.failed) throw done.failed;
        warn(verb, done);
    }

    /** Resolves once the calls made so far have ended. */
    settled() {
        return Promise.all(this.#lanes.values());
    }

    /**
     * A `slow` call has a lane to itself, so that it holds up no other.
     * @type {(words: string[], path: string, input?: Input, slow?: boolean) => Promise<{stdout: Buffer, said: string}>}
     */
    #run(words, path, input = "", slow = false) {
        const args = ["files", ...words, "--", this.#workspace, path];
        const lane = slow ? Symbol() : this.#calls++ % LANES;
        const call = Promise.resolve(this.#lanes.get(lane)).then(() => this.#spawn(args, input));
        const leave = () => slow && this.#lanes.delete(lane);
        this.#lanes.set(lane, call.then(leave, leave));
        return call;
    }

    /** @type {(args: string[], input: Input) => Promise<{stdout: Buffer, said: string}>} */
    async #spawn(args, input) {
        const { child, ended } = await this.#binary.start(args);
        /** @type {Buffer[]} */
        const chunks = [];
        child.stdout.on("data", (chunk) => chunks.push(chunk));
        const kill = () => child.kill("SIGKILL");
        // close() waits for every call but a stream's, which might never end.
        const call = inMemory(input) ? new Call() : new Call(this.#closer);
        try {
            await call.during(() => Promise.race([send(child.stdin, piecesOf(input)), ended]), kill);
        } catch (error) {
            kill();
            await ended;
            throw error;
        }
        child.stdin.end();
        if (args[2] === CONFIRM) child.stdout.write("\n");
        const { said, failed } = await ended;
        if (failed) throw failed;
        return { stdout: Buffer.concat(chunks), said };
    }
}

/** @type {(verb: string, done: {said: string}) => void} */
function warn(verb, { said }) {
    if (said) process.emitWarning(`${verb}: ${said}`, "SandboxWarning");
}

exports.Files = Files;
