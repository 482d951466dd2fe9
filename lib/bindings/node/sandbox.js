// Sandbox and Kernel: their options and attributes, and whether they are open.
"use strict";

const { resolve } = require("node:path");
const { Binary } = require("./binary.js");
const { Call, Closer } = require("./call.js");
const { SandboxError } = require("./errors.js");
const { withInput } = require("./input.js");
const protocol = require("./protocol.js");
const { Session } = require("./session.js");

/** @import * as api from "./index.js" */

const { checkOptions } = protocol;
const CELL_OPTIONS = ["timeoutS", "cpuTimeoutS", "onStdout", "onStderr", "signal", "text"];
const RUN_OPTIONS = [...CELL_OPTIONS, "stdin"];

/** The defaults that kern-cell does not tell, or that stay a list when they are empty. */
const UNSET = { onStdout: null, onStderr: null, onProgress: null, preload: [], args: [] };

/** Passed to the constructor when opening follows at once, and will say the same. */
const UNCHECKED = Symbol("unchecked");
const OPEN = Symbol("open");

/** Before 18.18, Node has no such symbol, and compilers fall back to this one. */
const ASYNC_DISPOSE = Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose");

/** @type {FinalizationRegistry<Session>} for a sandbox that is dropped while open */
const dropped = new FinalizationRegistry((session) => session.close());

/** @type {(name: string, path: unknown) => string} */
function checkPath(name, path) {
    if (typeof path === "string" && !path.includes("\0")) return path;
    throw new SandboxError(`${name} must be a string without NUL`);
}

/** @param {string} path */
const archivePath = (path) => resolve(checkPath("the archive's path", path));

/** @param {Buffer} output */
const jsonLines = (output) => output.toString().split("\n").filter(Boolean).map((line) => JSON.parse(line));

class Sandbox {
    #options;
    #settings;
    /** @type {Session | null} */
    #session = null;
    #closing = Promise.resolve();

    /**
     * @param {api.SandboxOptions} [options]
     * @param {symbol} [unchecked]
     */
    constructor(options = {}, unchecked) {
        checkOptions(options);
        this.#options = { ...options };
        this.#settings = protocol.settingsOf(options);
        if (unchecked === UNCHECKED) return;
        const binary = new Binary();
        const line = protocol.openLine({ ...this.#settings, check: true });
        const { stdout, failed } = binary.runSync(["cell"], line);
        if (failed && !stdout) throw failed;
        this.#show(protocol.readyEvent(protocol.parseEvent(stdout.trimEnd()), binary.file));
    }

    open() {
        return this[OPEN]({});
    }

    /** @param {object} more options for the opening alone */
    async [OPEN](more) {
        if (this.#session?.ready) return this;
        const session = (this.#session ??= new Session(this.#settings));
        dropped.register(this, session, this);
        try {
            const call = new Call(this.#options, more, session.closer);
            const ready = await session.start(call);
            call.check();
            this.#show(ready);
        } catch (error) {
            if (this.#session === session) await this.close();
            throw error;
        }
        return this;
    }

    async close() {
        this.#closing = Promise.all([this.#closing, this.#session?.close()]).then(() => {});
        this.#session = null;
        this.#define("workspace", this.#options.workspace ?? null);
        dropped.unregister(this);
        await this.#closing;
    }

    [ASYNC_DISPOSE]() {
        return this.close();
    }

    /** @type {api.Sandbox["runCode"]} */
    async runCode(code, options = {}) {
        checkOptions(options, [...RUN_OPTIONS, "language"]);
        return this.#execute({ code }, options);
    }

    /** @type {api.Sandbox["run"]} */
    async run(argv, options = {}) {
        checkOptions(options, RUN_OPTIONS);
        return this.#execute({ argv }, options);
    }

    /** @type {api.Sandbox["writeFile"]} */
    async writeFile(path, input) {
        await withInput("data", input, async () =>
            this.#opened().files.run(["write", "--confirm-fd=1"], checkPath("path", path), { input }),
        );
    }

    /** @type {api.Sandbox["readFile"]} */
    async readFile(path, options = {}) {
        checkOptions(options, ["maxBytes"]);
        const maxBytes = options.maxBytes ?? Number.MAX_SAFE_INTEGER;
        if (!Number.isSafeInteger(maxBytes) || maxBytes < 0)
            throw new SandboxError("maxBytes must be a whole number, 0 or more");
        return this.#opened().files.run(["read", `--max-bytes=${maxBytes}`], checkPath("path", path));
    }

    async listFiles(subdir = "") {
        const output = await this.#opened().files.run(["list", "--json"], checkPath("subdir", subdir) || ".");
        return jsonLines(output).map((file) => ({ ...file, change: "created" }));
    }

    /** @param {string} dest */
    snapshot(dest) {
        this.#opened().files.runSync("snapshot", archivePath(dest));
    }

    /** @param {string} src */
    restore(src) {
        this.#opened().files.runSync("restore", archivePath(src));
    }

    /** @param {string} dest */
    async snapshotAsync(dest) {
        await this.#opened().files.run(["snapshot"], archivePath(dest), { slow: true });
    }

    /** @param {string} src */
    async restoreAsync(src) {
        await this.#opened().files.run(["restore"], archivePath(src), { slow: true });
    }

    async changes() {
        return jsonLines(await this.#opened().files.draft(["ls", "--json"]));
    }

    async diff() {
        return (await this.#opened().files.draft(["diff"])).toString();
    }

    /** @type {api.Sandbox["apply"]} */
    async apply(paths = null) {
        const named = [paths ?? []].flat().map((path) => checkPath("each path", path));
        if (named.length || paths === null) await this.#opened().files.draft(["apply"], named);
    }

    async discard() {
        await this.#opened().files.draft(["discard"]);
    }

    /** @param {api.KernelOptions} [options] */
    async kernel(options = {}) {
        checkOptions(options, ["timeoutS"]);
        const session = this.#opened();
        const settings = protocol.toJson({ kernel: true, timeoutS: options.timeoutS ?? undefined });
        const call = new Call(this.#options, session.closer);
        const connection = await session.reach(call, () => session.greet(settings, call));
        return new Kernel(session, connection, { sandbox: this, options: this.#options, settings });
    }

    /**
     * Makes an attribute of each setting: as it was given, or else as kern-cell tells it, with null for empty.
     * @param {protocol.Event} ready
     */
    #show({ settings, image, description, workspace }) {
        for (const [key, value] of Object.entries(settings)) {
            const empty = typeof value === "object" && !Object.keys(value ?? {}).length;
            this.#define(protocol.camelCase(key), empty ? null : value);
        }
        for (const layer of [UNSET, this.#options, { image, description, workspace }])
            for (const [name, value] of Object.entries(layer)) this.#define(name, value);
    }

    /** @type {(name: string, value: unknown) => void} */
    #define(name, value) {
        if (value === undefined || name in Sandbox.prototype) return;
        Object.defineProperty(this, name, { value, configurable: true });
    }

    #opened() {
        if (this.#session?.ready) return this.#session;
        throw new SandboxError("the sandbox is not open; await its open(), or use withSandbox()");
    }

    /** @type {(program: object, options: api.RunCodeOptions) => Promise<api.ExecutionResult>} */
    #execute(program, options) {
        return withInput("stdin", options.stdin ?? "", async () => {
            const session = this.#opened();
            const line = protocol.requestLine(program, options);
            const call = new Call(options, this.#options, session.closer);
            await session.reach(call, () => session.run(line, call));
            return call.finish(session.ready);
        });
    }
}

/** A connection of its own. If that is lost, so are the variables, and the next cell makes another. */
class Kernel {
    #session;
    #owner;
    #closer = new Closer();
    #connection;
    /** @type {Promise<unknown>} ends when every cell asked for so far has */
    #last = Promise.resolve();
    /** Whether there is a loss that no result has told yet. */
    #stateLost = false;

    /**
     * @param {Session} session
     * @param {import("./connection.js").Connection | null} connection
     * @param {{sandbox: object, options: object, settings: object}} owner held, so that it is not dropped
     */
    constructor(session, connection, owner) {
        if (!(session instanceof Session))
            throw new SandboxError("a Kernel comes from await sandbox.kernel()");
        this.#session = session;
        this.#connection = connection;
        this.#owner = owner;
    }

    async open() {
        this.#checkOpen();
        return this;
    }

    async close() {
        this.#closer.close();
        await this.#connection?.close();
    }

    [ASYNC_DISPOSE]() {
        return this.close();
    }

    /** @type {api.Kernel["runCode"]} */
    async runCode(code, options = {}) {
        checkOptions(options, CELL_OPTIONS);
        this.#checkOpen();
        const line = protocol.requestLine({ code }, options);
        const call = new Call(options, this.#owner.options, this.#closer, this.#session.closer);
        const run = () => this.#session.reach(call, () => this.#run(line, call));
        const result = call.wait(this.#last).then(run);
        this.#last = Promise.allSettled([this.#last, result]).then(() => {});
        return result;
    }

    #checkOpen() {
        if (this.#closer.signal.aborted || this.#session.closer.signal.aborted)
            throw new SandboxError("the kernel is closed; get another from sandbox.kernel()");
    }

    /** @type {(line: protocol.Line, call: Call) => Promise<api.ExecutionResult>} */
    async #run(line, call) {
        if (!this.#connection?.socket.writable) {
            if (this.#connection) this.#stateLost = true;
            this.#connection = await this.#session.greet(this.#owner.settings, call);
        }
        const connection = this.#connection;
        try {
            const cancel = () => connection.socket.write('{"cancel":true}\n');
            protocol.unlessError(await connection.ask(line, call, cancel));
        } finally {
            // An aborted call has no result to tell of a loss, so the next one does.
            this.#stateLost ||= call.verdict?.state_lost ?? false;
        }
        const result = call.finish(this.#session.ready);
        result.stateLost = this.#stateLost || !call.verdict;
        this.#stateLost = false;
        // This result has told of the kill, so the end of the connection must not be told again.
        if (result.stateLost && result.fault?.type === "killed") {
            this.#connection = null;
            await connection.close();
        }
        return result;
    }
}

/** @type {(options: api.SandboxOptions, signal?: AbortSignal | null) => Promise<Sandbox>} `signal` ends only the opening */
const openAtOnce = (options, signal) => new Sandbox(options, UNCHECKED)[OPEN]({ signal });

/** @type {<T>(options: api.SandboxOptions | ((sandbox: Sandbox) => T), fn?: (sandbox: Sandbox) => T) => Promise<T>} */
async function withSandbox(options, fn) {
    if (typeof options === "function") return withSandbox({}, options);
    if (typeof fn !== "function")
        throw new SandboxError("withSandbox needs a function, which gets the sandbox");
    const sandbox = await openAtOnce(options);
    try {
        return await fn(sandbox);
    } finally {
        await sandbox.close();
    }
}

module.exports = { Sandbox, Kernel, withSandbox, openAtOnce };
