// One Python interpreter of a sandbox, whose variables last.
"use strict";

const { Call, Closer } = require("./call.js");
const { SandboxError } = require("./errors.js");
const protocol = require("./protocol.js");
const { Session } = require("./session.js");

/** @import * as api from "./index.js" */

const CELL_OPTIONS = ["timeoutS", "cpuTimeoutS", "onStdout", "onStderr", "signal", "text"];

/** Before 18.18, Node has no such symbol, and compilers fall back to this one. */
const ASYNC_DISPOSE = Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose");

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
     * @param {{sandbox: object, options: api.SandboxOptions, settings: object}} owner held, so that it is not dropped
     */
    constructor(session, connection, owner) {
        if (!(session instanceof Session))
            throw new SandboxError("a Kernel comes from await sandbox.kernel()");
        this.#session = session;
        this.#connection = connection;
        this.#owner = owner;
        /** @type {string} */
        this.description = connection?.ready?.description;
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
        protocol.checkOptions(options, [...CELL_OPTIONS, "tools"]);
        const line = protocol.requestLine({ code }, { ...options, tools: options.tools ?? this.#owner.options.tools });
        return this.#inTurn(options, (call) => this.#run(line, call));
    }

    /** @type {api.Kernel["getHost"]} */
    async getHost(port) {
        const line = protocol.actionLine({ publish: port ?? 0 });
        return this.#inTurn({}, async (call) => {
            const connection = await this.#connected(call);
            return protocol.hostOf(protocol.unlessError(await connection.ask(line, call)));
        });
    }

    /** @type {<T>(options: object, attempt: (call: Call) => Promise<T>) => Promise<T>} */
    #inTurn(options, attempt) {
        this.#checkOpen();
        const call = new Call(options, this.#owner.options, this.#closer, this.#session.closer);
        const result = call.wait(this.#last).then(() => this.#session.reach(call, () => attempt(call)));
        this.#last = Promise.allSettled([this.#last, result]).then(() => {});
        return result;
    }

    #checkOpen() {
        if (this.#closer.signal.aborted || this.#session.closer.signal.aborted)
            throw new SandboxError("the kernel is closed; get another from sandbox.kernel()");
    }

    /** @param {Call} call */
    async #connected(call) {
        if (this.#connection?.socket.writable) return this.#connection;
        if (this.#connection) this.#stateLost = true;
        return (this.#connection = await this.#session.greet(this.#owner.settings, call));
    }

    /** @type {(line: protocol.Line, call: Call) => Promise<api.ExecutionResult>} */
    async #run(line, call) {
        const connection = await this.#connected(call);
        try {
            protocol.unlessError(await connection.ask(line, call, () => connection.cancel()));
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

/**
 * kern-cell runs it ahead of an interpreter's first cell, so an empty cell shows whether it works.
 * @param {Kernel} kernel
 */
async function tryInit(kernel) {
    const { completed, fault, error } = await kernel.runCode("");
    if (completed) return;
    await kernel.close();
    const why = fault?.message ?? error?.traceback.trimEnd() ?? "it exited";
    throw new SandboxError(`the kernel's init did not complete: ${why}`, { setting: "init" });
}

module.exports = { Kernel, tryInit, CELL_OPTIONS, ASYNC_DISPOSE };
