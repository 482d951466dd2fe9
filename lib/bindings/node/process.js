// A program in the background of a lasting sandbox. Its events come on a connection of its own.
"use strict";

const { signals } = require("node:os").constants;
const { Call } = require("./call.js");
const { NotSent } = require("./connection.js");
const { SandboxError } = require("./errors.js");
const { PIECE_BYTES, piecesOf, withInput } = require("./input.js");
const { ProcessEnded, actionLine, unlessError } = require("./protocol.js");
const { Session } = require("./session.js");

/** @import * as api from "./index.js" */
/** @import {Line} from "./protocol.js" */

const STDERR_TOLD = 2000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

class Process {
    #session;
    /** Of the kern-cell that runs it. Another kern-cell gives its number to another process. */
    #ready;
    #connection;
    #call;
    /** @type {api.ExecutionResult | undefined} */
    #result;
    /** @type {Promise<api.ExecutionResult>} */
    #ended;
    /** @type {SandboxError | undefined} set once a named sandbox is closed, where the process runs on unseen */
    #outOfSight;
    /** @type {Set<() => void>} each wait that is under way */
    #waits = new Set();
    /** @type {Promise<unknown>} ends when stdin has had all that was asked so far */
    #fed = Promise.resolve();
    /** Once it is being killed, its verdict must get through whatever output lies before that. */
    #mayPause = true;

    /** @type {(session: Session, line: Line, call: Call) => Promise<Process>} */
    static async start(session, line, call) {
        const started = new Process(session, line, call);
        await Promise.race([new Promise((resolve) => (call.onStarted = resolve)), started.#ended]);
        started.#holdLoop();
        return started;
    }

    /**
     * @param {Session} session
     * @param {Line} line
     * @param {Call} call
     */
    constructor(session, line, call) {
        if (!(session instanceof Session)) throw new SandboxError("a Process comes from await sandbox.start()");
        this.#session = session;
        this.#ready = session.ready;
        this.#connection = session.connect();
        this.#call = call;
        this.#ended = this.#follow(line);
        const endWaits = () => this.#waits.forEach((end) => end());
        this.#ended.then(endWaits, endWaits);
    }

    get pid() {
        return this.#call.started?.pid ?? null;
    }

    poll() {
        if (this.#outOfSight) throw this.#outOfSight;
        return this.#result?.exitCode ?? null;
    }

    /** @type {api.Process["wait"]} */
    async wait(timeoutS = null) {
        if (timeoutS !== null && !(typeof timeoutS === "number" && timeoutS >= 0))
            throw new SandboxError("timeoutS must be a number of seconds, 0 or more", { setting: "timeoutS" });
        if (this.#result || this.#outOfSight) return this.#ended;
        const ms = (timeoutS ?? Infinity) * 1000;
        return new Promise((resolve, reject) => {
            const settle = (/** @type {() => void} */ how) => {
                clearTimeout(timer);
                this.#waits.delete(end);
                this.#holdLoop();
                how();
            };
            const end = () => settle(() => resolve(this.#ended));
            const late = () =>
                reject(new SandboxError(`the process still runs after ${timeoutS}s; wait again, or kill() it`));
            const timer = ms <= LONGEST_TIMER_MS ? setTimeout(settle, ms, late) : undefined;
            this.#waits.add(end);
            this.#holdLoop();
        });
    }

    /** @type {api.Process["waitForPort"]} */
    async waitForPort(port, timeoutS = 30) {
        if (await this.#act({ port: port ?? 0, timeoutS })) return;
        const { fault, exitCode, stdout, stderr } = await this.wait();
        const how = fault ? `ended as ${fault.type}: ${fault.message}` : `exited with ${exitCode}`;
        // A terminal has only stdout.
        const said = (stderr || stdout).trim().slice(-STDERR_TOLD);
        throw new SandboxError(`nothing listens on port ${port}, as the process ${how}${said && `\n${said}`}`, {
            setting: fault?.setting,
        });
    }

    /** @type {api.Process["write"]} */
    write(data) {
        return withInput("data", data, () => this.#feed(() => this.#send(data)));
    }

    closeStdin() {
        return this.#feed(() => this.#unlessEnded({ closeStdin: true }));
    }

    /** @type {api.Process["resize"]} */
    resize(cols, rows) {
        return this.#unlessEnded({ size: [cols, rows] });
    }

    pauseOutput() {
        if (this.#mayPause) this.#connection.socket.pause();
    }

    resumeOutput() {
        this.#connection.socket.resume();
    }

    /** @type {api.Process["kill"]} */
    async kill(signal = 9) {
        const number = typeof signal === "string" ? signals[signal] : signal;
        if (typeof number !== "number")
            throw new SandboxError(`${signal} is no signal; give a number, or a name such as "SIGTERM"`);
        if (number === signals.SIGKILL) this.#drain();
        await this.#unlessEnded({ signal: number });
    }

    #drain() {
        this.#mayPause = false;
        this.resumeOutput();
    }

    /** @param {Line} line */
    async #follow(line) {
        const [call, connection, closing] = [this.#call, this.#connection, this.#session.closer.signal];
        const { name } = this.#ready?.settings ?? {};
        const stop = () => {
            this.#drain();
            if (name && closing.aborted && call.started) connection.close();
            else connection.cancel();
        };
        try {
            unlessError(await connection.ask(line, call, stop));
        } catch (error) {
            // Once it has started, the end of its sandbox is its verdict, as any other ending is.
            if (!call.started || !(error === closing.reason || error instanceof NotSent)) throw error;
            if (name && closing.aborted && !call.verdict)
                throw (this.#outOfSight = new SandboxError(
                    `the sandbox was closed, and the process runs on in ${name} as pid ${this.pid}`,
                ));
        } finally {
            if (!this.#outOfSight) this.#result = call.finish(this.#ready);
            this.#drain();
            connection.close();
        }
        return /** @type {api.ExecutionResult} */ (this.#result);
    }

    #holdLoop() {
        const { socket } = this.#connection;
        if (this.#waits.size) socket.ref();
        else if (socket.writable) socket.unref();
    }

    /** @type {(action: () => Promise<void>) => Promise<void>} keeps the order of calls that are not awaited */
    #feed(action) {
        const done = this.#fed.then(action);
        this.#fed = done.catch(() => {});
        return done;
    }

    /** @param {api.Input} data */
    #send(data) {
        const sendAll = async () => {
            for await (const bytes of piecesOf(data))
                for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
                    const stdinBase64 = bytes.toString("base64", at, at + PIECE_BYTES);
                    if (this.#result || !(await this.#act({ stdinBase64 })))
                        throw new SandboxError("the process has ended, and takes no more input");
                }
        };
        // A stream might never give its next piece.
        return new Call(this.#session.closer).wait(sendAll());
    }

    /** @param {object} action */
    async #unlessEnded(action) {
        if (!this.#result) await this.#act(action);
    }

    /** @type {(action: object) => Promise<boolean>} false if it has no process, or has lost its kern-cell */
    async #act(action) {
        const [session, { started }] = [this.#session, this.#call];
        if (!started) return false;
        const line = actionLine({ process: started.process, ...action });
        const call = new Call(session.closer);
        const ask = async () => (session.ready === this.#ready ? session.run(line, call) : null);
        try {
            return (await session.reach(call, ask))?.event === "done";
        } catch (error) {
            if (error instanceof ProcessEnded) return false;
            throw error;
        }
    }
}

exports.Process = Process;
