// A kernel is a connection of its own. If that is lost, so are the variables, and the next cell makes another.
"use strict";

const { Call, Closer } = require("./call.js");
const { SandboxError } = require("./errors.js");
const { checkOptions, requestLine, unlessError } = require("./protocol.js");
const { Session } = require("./session.js");

/** @import * as api from "./index.js" */

const CELL_OPTIONS = ["timeoutS", "onStdout", "onStderr", "signal", "text"];

/** Before 18.18, Node has no such symbol, and compilers fall back to this one. */
const ASYNC_DISPOSE = Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose");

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
        const [call, line] = [this.#call(options), requestLine({ code }, options)];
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

    /** @type {(line: import("./protocol.js").Line, call: Call) => Promise<api.ExecutionResult>} */
    async #run(line, call) {
        const connection = await this.#connect(call);
        try {
            unlessError(await connection.ask(line, call, () => connection.socket.write('{"cancel":true}\n')));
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

module.exports = { Kernel, CELL_OPTIONS, ASYNC_DISPOSE };
