// A Sandbox: its options and attributes, and whether it is open.
"use strict";

const { existsSync } = require("node:fs");
const { resolve } = require("node:path");
const { Binary } = require("./binary.js");
const { Call } = require("./call.js");
const { SandboxError } = require("./errors.js");
const { withInput } = require("./input.js");
const { Kernel, tryInit, CELL_OPTIONS, ASYNC_DISPOSE } = require("./kernel.js");
const { listNamed, stopNamed } = require("./named.js");
const { Process } = require("./process.js");
const protocol = require("./protocol.js");
const { Session } = require("./session.js");
const { describeTools } = require("./tools.js");

/** @import * as api from "./index.js" */

const { checkOptions, jsonLines } = protocol;
const RUN_OPTIONS = [...CELL_OPTIONS, "stdin", "cwd", "env"];
const START_OPTIONS = ["timeoutS", "pty", "cwd", "env", "onStdout", "onStderr", "signal", "text"];

/** The defaults that kern-cell does not tell, or that stay a list when they are empty. */
const UNSET = { onStdout: null, onStderr: null, onProgress: null, tools: null, preload: [], args: [] };

/** Passed to the constructor when opening follows at once, and will say the same. */
const UNCHECKED = Symbol("unchecked");
const OPEN = Symbol("open");

/** @type {FinalizationRegistry<Session>} for a sandbox that is dropped while open */
const dropped = new FinalizationRegistry((session) => session.close());

/** @type {(name: string, path: unknown) => string} */
function checkPath(name, path) {
    if (typeof path === "string" && !path.includes("\0")) return path;
    throw new SandboxError(`${name} must be a string without NUL`);
}

/** @param {string} path */
const archivePath = (path) => resolve(checkPath("the archive's path", path));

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

    /** @param {string} name */
    static async connect(name) {
        const sandbox = new Sandbox({ name }, UNCHECKED);
        sandbox.#settings = { ...sandbox.#settings, attach: true };
        return sandbox.open();
    }

    static async list() {
        return listNamed(new Binary());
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

    async destroy() {
        const session = this.#session;
        const name = session?.ready?.settings.name ?? this.#options.name;
        // If this one has ended, the name may be another's by now.
        const hasEnded = session?.ready && !existsSync(session.ready.socket);
        try {
            if (name && !hasEnded) await stopNamed(session?.binary ?? new Binary(), name);
        } finally {
            await this.close();
        }
    }

    [ASYNC_DISPOSE]() {
        return this.close();
    }

    /** @type {api.Sandbox["runCode"]} */
    async runCode(code, options = {}) {
        checkOptions(options, [...RUN_OPTIONS, "language", "tools"]);
        return this.#execute({ code }, options);
    }

    /** @type {api.Sandbox["run"]} */
    async run(argv, options = {}) {
        checkOptions(options, RUN_OPTIONS);
        return this.#execute({ argv }, options);
    }

    /** @type {api.Sandbox["start"]} */
    async start(argv, options = {}) {
        checkOptions(options, START_OPTIONS);
        const session = this.#opened();
        const line = protocol.requestLine({ argv, background: true, pty: options.pty }, options);
        // The last layer has no options. It is there so that the sandbox is not dropped while the process runs.
        const call = new Call(options, this.#options, session.closer, { sandbox: this });
        return session.reach(call, () => Process.start(session, line, call));
    }

    /** @type {api.Sandbox["getHost"]} */
    async getHost(port) {
        const session = this.#opened();
        const line = protocol.actionLine({ publish: port ?? 0 });
        const call = new Call(this.#options, session.closer);
        return protocol.hostOf(await session.reach(call, () => session.run(line, call)));
    }

    /** @type {api.Sandbox["writeFile"]} */
    async writeFile(path, input, options) {
        await withInput("data", input, async () => this.#onPath(["write", "--confirm-fd=1"], path, options, input));
    }

    /** @type {api.Sandbox["readFile"]} */
    async readFile(path, options = {}) {
        checkOptions(options, ["maxBytes", "signal"]);
        const maxBytes = options.maxBytes ?? Number.MAX_SAFE_INTEGER;
        if (!Number.isSafeInteger(maxBytes) || maxBytes < 0)
            throw new SandboxError("maxBytes must be a whole number, 0 or more");
        return this.#onPath(["read", `--max-bytes=${maxBytes}`], path, { signal: options.signal });
    }

    /** @type {api.Sandbox["readStream"]} */
    async readStream(path, options = {}) {
        checkOptions(options, ["signal"]);
        return this.#opened().files.stream(checkPath("path", path), options);
    }

    async listFiles(subdir = "") {
        const output = await this.#opened().files.run(["list", "--json"], checkPath("subdir", subdir) || ".");
        return jsonLines(output).map((file) => ({ ...file, change: "created" }));
    }

    /** @type {api.Sandbox["stat"]} */
    async stat(path, options) {
        return jsonLines(await this.#onPath(["stat"], path, options))[0];
    }

    /** @type {api.Sandbox["listDir"]} */
    async listDir(path = "", options) {
        return jsonLines(await this.#onPath(["dir"], path === "" ? "." : path, options));
    }

    /** @type {api.Sandbox["realpath"]} */
    async realpath(path, options) {
        return `${await this.#onPath(["realpath"], path, options)}`.slice(0, -1);
    }

    /** @type {api.Sandbox["makeDir"]} */
    async makeDir(path, options) {
        await this.#onPath(["mkdir"], path, options);
    }

    /** @type {api.Sandbox["remove"]} */
    async remove(path, options) {
        await this.#onPath(["remove"], path, options);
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
        checkOptions(options, ["timeoutS", "interruptGraceS", "init"]);
        const session = this.#opened();
        const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== null));
        const settings = { ...protocol.toJson({ kernel: true, ...given }), tools: describeTools(this.#options.tools) };
        const call = new Call(this.#options, session.closer);
        const connection = await session.reach(call, () => session.greet(settings, call));
        const kernel = new Kernel(session, connection, { sandbox: this, options: this.#options, settings });
        if (options.init) await tryInit(kernel);
        return kernel;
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
        for (const layer of [UNSET, this.#options, { image, description, workspace, persist: settings.persist }])
            for (const [name, value] of Object.entries(layer)) this.#define(name, value);
    }

    /** @type {(name: string, value: unknown) => void} */
    #define(name, value) {
        if (value === undefined || name in Sandbox.prototype) return;
        Object.defineProperty(this, name, { value, configurable: true });
    }

    /** @type {(words: string[], path: string, options?: api.FileOptions, input?: api.Input) => Promise<Buffer>} */
    #onPath(words, path, options = {}, input = "") {
        checkOptions(options, ["signal"]);
        return this.#opened().files.run(words, checkPath("path", path), { ...options, input });
    }

    #opened() {
        if (this.#session?.ready) return this.#session;
        throw new SandboxError("the sandbox is not open; await its open(), or use withSandbox()");
    }

    /** @type {(program: object, options: api.RunCodeOptions) => Promise<api.ExecutionResult>} */
    #execute(program, options) {
        return withInput("stdin", options.stdin ?? "", async () => {
            const session = this.#opened();
            const line = protocol.requestLine(program, { ...options, tools: options.tools ?? this.#options.tools });
            const call = new Call(options, this.#options, session.closer);
            await session.reach(call, () => session.run(line, call));
            return call.finish(session.ready);
        });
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

module.exports = { Sandbox, withSandbox, openAtOnce };
