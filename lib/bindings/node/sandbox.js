// Sandbox and Kernel: their options and attributes, and whether they are open.
"use strict";

const { Binary } = require("./binary.js");
const { Call, Closer } = require("./call.js");
const { SandboxError } = require("./errors.js");
const { withInput } = require("./input.js");
const protocol = require("./protocol.js");
const { Session } = require("./session.js");

/** @import * as api from "./index.js" */

const { checkOptions, toJson, namesFor } = protocol;
const CELL_OPTIONS = ["timeoutS", "onStdout", "onStderr", "signal", "text"];
const RUN_OPTIONS = [...CELL_OPTIONS, "stdin"];
const RUN_CODE_OPTIONS = [...RUN_OPTIONS, "language"];

/** The defaults that kern-cell does not tell, or that stay a list when they are empty. */
const UNSET = { onStdout: null, onStderr: null, onProgress: null, preload: [], args: [] };
const ALWAYS = { securityProfile: "untrusted", capDrop: ["ALL"], depsReadonly: true, enforceLimits: true };

/** Passed to the constructor when opening follows at once, and will say the same. */
const UNCHECKED = Symbol("unchecked");

/** Before 18.18, Node has no such symbol, and compilers fall back to this one. */
const ASYNC_DISPOSE = Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose");

/** @type {FinalizationRegistry<Session>} for a sandbox that is dropped while open */
const dropped = new FinalizationRegistry((session) => session.close());

class Sandbox {
    #options;
    #settings;
    /** @type {Promise<this> | null} */
    #opening = null;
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
        const given = toJson(options);
        const names = namesFor(options.names, given);
        this.#settings = { concurrency: null, ...given, protocol: protocol.PROTOCOL, names };
        // Names of the caller's own need the list of all settings, which only kern-cell has.
        if (unchecked === UNCHECKED && !options.names) return;
        const binary = new Binary();
        const line = protocol.openLine({ ...this.#settings, check: true });
        const { stdout, failed } = binary.runSync(["cell"], line);
        if (failed && !stdout) throw failed;
        const ready = protocol.readyEvent(protocol.parseEvent(stdout.trimEnd()), binary.file);
        this.#settings.names = namesFor(options.names, ready.settings);
        this.#show(ready);
    }

    async open() {
        return (this.#opening ??= this.#open(new Session(this.#settings)));
    }

    async close() {
        const session = this.#session;
        this.#opening = this.#session = null;
        this.#define("workspace", this.#options.workspace ?? null);
        dropped.unregister(this);
        if (session) this.#closing = Promise.all([this.#closing, session.close()]).then(() => {});
        await this.#closing;
    }

    [ASYNC_DISPOSE]() {
        return this.close();
    }

    /** @type {api.Sandbox["runCode"]} */
    async runCode(code, options = {}) {
        checkOptions(options, RUN_CODE_OPTIONS);
        return withInput("stdin", options.stdin ?? "", () => this.#execute({ code }, options));
    }

    /** @type {api.Sandbox["run"]} */
    async run(argv, options = {}) {
        checkOptions(options, RUN_OPTIONS);
        return withInput("stdin", options.stdin ?? "", () => this.#execute({ argv }, options));
    }

    /** @type {api.Sandbox["writeFile"]} */
    async writeFile(path, data) {
        await withInput("data", data, async () => this.#opened().files.write(path, data));
    }

    /** @type {api.Sandbox["readFile"]} */
    async readFile(path, options = {}) {
        checkOptions(options, ["maxBytes"]);
        return this.#opened().files.read(path, options.maxBytes ?? null);
    }

    async listFiles(subdir = "") {
        return this.#opened().files.list(subdir);
    }

    /** @param {string} dest */
    snapshot(dest) {
        this.#opened().files.archiveSync("snapshot", dest);
    }

    /** @param {string} src */
    restore(src) {
        this.#opened().files.archiveSync("restore", src);
    }

    /** @param {string} dest */
    async snapshotAsync(dest) {
        return this.#opened().files.archive("snapshot", dest);
    }

    /** @param {string} src */
    async restoreAsync(src) {
        return this.#opened().files.archive("restore", src);
    }

    /** @param {api.KernelOptions} [options] */
    async kernel(options = {}) {
        checkOptions(options, ["timeoutS"]);
        const settings = toJson({ timeoutS: options.timeoutS ?? undefined });
        return new Kernel(this.#opened().session, { sandbox: this, options: this.#options, settings }).open();
    }

    /** @param {Session} session */
    async #open(session) {
        this.#session = session;
        dropped.register(this, session, this);
        try {
            const ready = await session.open(this.#options);
            session.closer.signal.throwIfAborted();
            this.#show(ready);
        } catch (error) {
            if (this.#session === session) await this.close();
            throw error;
        }
        return this;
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
        for (const layer of [UNSET, ALWAYS, this.#options, { image, description, workspace }])
            for (const [name, value] of Object.entries(layer)) this.#define(name, value);
    }

    /** @type {(name: string, value: unknown) => void} */
    #define(name, value) {
        if (value === undefined || name in Sandbox.prototype) return;
        Object.defineProperty(this, name, { value, configurable: true });
    }

    #opened() {
        if (!this.#session?.files)
            throw new SandboxError("the sandbox is not open; await its open(), or use withSandbox()");
        return { session: this.#session, files: this.#session.files };
    }

    /** @type {(program: object, options: api.RunCodeOptions) => Promise<api.ExecutionResult>} */
    async #execute(program, options) {
        const [{ session }, line] = [this.#opened(), protocol.requestLine(program, options)];
        const call = new Call(options, this.#options, session.closer);
        await session.reach(call, () => session.run(line, call));
        return call.finish();
    }
}

/** A connection of its own. If that is lost, so are the variables, and the next cell makes another. */
class Kernel {
    #session;
    #owner;
    #closer = new Closer();
    /** @type {import("./connection.js").Connection | undefined} */
    #connection;
    /** @type {Promise<unknown>} ends when every cell asked for so far has */
    #last = Promise.resolve();
    /** Whether there is a loss that no result has told yet. */
    #stateLost = false;
    /** Whether the connection's end would be news, which it is not after a result that told of a kill. */
    #hasState = false;

    /**
     * @param {Session} session
     * @param {{sandbox: object, options: object, settings: object}} owner held, so that it is not dropped
     */
    constructor(session, owner) {
        if (!(session instanceof Session))
            throw new SandboxError("a Kernel comes from await sandbox.kernel()");
        this.#session = session;
        this.#owner = owner;
    }

    async open() {
        const call = this.#call({});
        if (!this.#connection) await this.#session.reach(call, () => this.#connect(call));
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
        const [call, line] = [this.#call(options), protocol.requestLine({ code }, options)];
        const run = () => this.#session.reach(call, () => this.#run(line, call));
        const result = call.wait(this.#last).then(run);
        this.#last = Promise.allSettled([this.#last, result]).then(() => {});
        return result;
    }

    /** @param {api.CellOptions} options */
    #call(options) {
        if (this.#closer.signal.aborted || this.#session.closer.signal.aborted)
            throw new SandboxError("the kernel is closed; get another from sandbox.kernel()");
        return new Call(options, this.#owner.options, this.#closer, this.#session.closer);
    }

    /** @param {Call} call */
    async #connect(call) {
        if (this.#connection?.socket.writable) return this.#connection;
        this.#stateLost ||= this.#hasState;
        this.#connection = await this.#session.greet({ ...this.#owner.settings, kernel: true }, call);
        this.#hasState = true;
        return this.#connection;
    }

    /** @type {(line: protocol.Line, call: Call) => Promise<api.ExecutionResult>} */
    async #run(line, call) {
        const connection = await this.#connect(call);
        try {
            const cancel = () => connection.socket.write('{"cancel":true}\n');
            protocol.unlessError(await connection.ask(line, call, cancel));
        } finally {
            // An aborted call has no result to tell of a loss, so the next one does.
            this.#stateLost ||= call.verdict?.state_lost ?? false;
        }
        const result = call.finish();
        [result.stateLost, this.#stateLost] = [this.#stateLost || !call.verdict, false];
        this.#hasState = !(result.stateLost && result.fault?.type === "killed");
        return result;
    }
}

/** @type {<T>(options: api.SandboxOptions | ((sandbox: Sandbox) => T), fn?: (sandbox: Sandbox) => T) => Promise<T>} */
async function withSandbox(options, fn) {
    if (typeof options === "function") return withSandbox({}, options);
    if (typeof fn !== "function")
        throw new SandboxError("withSandbox needs a function, which gets the sandbox");
    const sandbox = await new Sandbox(options, UNCHECKED).open();
    try {
        return await fn(sandbox);
    } finally {
        await sandbox.close();
    }
}

/** @type {typeof api.runCode} */
async function runCode(code, options = {}) {
    checkOptions(options);
    const { language, stdin, text, ...rest } = options;
    const run = (/** @type {Sandbox} */ sandbox) => sandbox.runCode(code, { language, stdin, text });
    return withInput("stdin", stdin ?? "", () => withSandbox(rest, run));
}

module.exports = { Sandbox, Kernel, withSandbox, runCode };
