// Sandbox: its options and attributes, and whether it is open.
"use strict";

const { Binary } = require("./binary.js");
const { Call } = require("./call.js");
const { SandboxError } = require("./errors.js");
const { withInput } = require("./input.js");
const { Kernel, CELL_OPTIONS, ASYNC_DISPOSE } = require("./kernel.js");
const protocol = require("./protocol.js");
const { Session } = require("./session.js");

/** @import * as api from "./index.js" */

const { checkOptions, toJson, namesFor } = protocol;
const RUN_OPTIONS = [...CELL_OPTIONS, "stdin"];
const RUN_CODE_OPTIONS = [...RUN_OPTIONS, "language"];

/** The defaults that kern-cell does not tell, or that stay a list when they are empty. */
const UNSET = { onStdout: null, onStderr: null, onProgress: null, preload: [], args: [] };
const ALWAYS = { securityProfile: "untrusted", capDrop: ["ALL"], depsReadonly: true, enforceLimits: true };

/** Passed to the constructor when opening follows at once, and will say the same. */
const UNCHECKED = Symbol("unchecked");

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
        for (const [name, value] of Object.entries(protocol.camelKeys(settings)))
            this.#define(name, typeof value === "object" && !Object.keys(value ?? {}).length ? null : value);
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

module.exports = { Sandbox, withSandbox, runCode };
