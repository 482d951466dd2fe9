// A sandbox from its opening to its close: its connections, and a new kern-cell whenever one has died.
"use strict";

const { connect } = require("node:net");
const { Binary } = require("./binary.js");
const { Call, Closer } = require("./call.js");
const { Connection, NotSent } = require("./connection.js");
const { SandboxError } = require("./errors.js");
const { Files } = require("./files.js");
const { openLine, readyEvent, unlessError } = require("./protocol.js");

const IDLE_CONNECTIONS = 4;
const RESTARTS_PER_CALL = 3;
const BUSY_RETRY_MS = 50;

/**
 * `close` resolves once nothing is left of the process, even if that was killed long before.
 * @typedef {{ready: import("./protocol.js").Event, close: () => Promise<unknown>}} Cell
 */

/** @type {(binary: Binary, settings: object, call: Call) => Promise<Cell>} */
async function startCell(binary, settings, call) {
    const { child, ended } = await binary.start(["cell"]);
    const [stdin, stdout, stderr] = /** @type {import("node:net").Socket[]} */ (child.stdio.slice(0, 3));
    const close = () => {
        for (const handle of [child, stdin, stdout, stderr]) handle.ref();
        // Its stdout outlives it and keeps a private workspace, until we shut down our side of that socket.
        stdout.end();
        stdin.end();
        return ended;
    };
    child.on("exit", close);
    try {
        // kern-cell ends when its reader is gone, even in the middle of a pull or a set-up.
        const answer = await new Connection(stdout, stdin).ask(openLine(settings), call, () =>
            stdout.destroy(),
        );
        const ready = answer && readyEvent(answer, binary.file);
        if (!ready || !stdout.writable)
            throw (await close()).failed ?? new SandboxError("kern-cell ended early");
        // If Node exits, the pipes close and kern-cell clears up.
        for (const handle of [child.off("exit", close), stdin, stderr]) handle.unref();
        return { ready, close };
    } catch (error) {
        await close();
        throw error;
    }
}

class Session {
    #binary = new Binary();
    #settings;
    /** @type {Cell | undefined} */
    #cell;
    #cellLost = false;
    /** @type {Promise<import("./protocol.js").Event> | null} */
    #starting = null;
    /** @type {Set<Connection>} */
    #connections = new Set();
    /** @type {Connection[]} */
    #idle = [];
    #running = 0;
    /** @type {Files | undefined} set once it is open */
    files;
    closer = new Closer();

    /** @param {object} settings */
    constructor(settings) {
        this.#settings = settings;
    }

    /** @param {object} options the sandbox's */
    async open(options) {
        const ready = await (this.#starting = this.#start(new Call(options, this.closer)));
        this.files = new Files(this.#binary, ready.workspace, this.closer);
        return ready;
    }

    /**
     * Runs `attempt`, and runs it again with a new kern-cell if it could not reach this one.
     * @type {<T>(call: Call, attempt: () => Promise<T>) => Promise<T>}
     */
    async reach(call, attempt) {
        for (let restarts = 0; ;) {
            call.check();
            const [cell, restart] = [this.#cell, this.#cellLost];
            try {
                if (!restart) return await attempt();
                // Other calls wait for the same start, so only close() may end it.
                await call.wait((this.#starting ??= this.#start(new Call(this.closer))));
            } catch (error) {
                if (!restart && !(error instanceof NotSent)) throw error;
                // A full backlog passes, and so does Node's own lack of fds while other calls hold some.
                const code = /** @type {any} */ (error)?.cause?.code;
                if (code === "EAGAIN" || (code === "EMFILE" && this.#running))
                    await new Promise((resolve) => setTimeout(resolve, BUSY_RETRY_MS));
                else if (code === "EMFILE" || ++restarts > RESTARTS_PER_CALL) throw error;
                else this.#cellLost ||= cell === this.#cell;
            }
        }
    }

    /** @type {(line: import("./protocol.js").Line, call: Call) => Promise<void>} runs a plain request */
    async run(line, call) {
        this.#idle = this.#idle.filter(({ socket }) => socket.writable);
        // A stream can be read only once, so kern-cell must first show that it is alive.
        const streamed = typeof line !== "string";
        const connection = streamed ? await this.greet({}, call) : (this.#idle.pop() ?? this.#connect());
        let verdict;
        this.#running++;
        try {
            verdict = unlessError(await connection.ask(line, call));
        } finally {
            this.#running--;
            if (verdict && this.#idle.length < IDLE_CONNECTIONS) this.#idle.push(connection);
            else connection.close();
        }
    }

    /** @type {(settings: object, call: Call) => Promise<Connection>} a new one, with its open line answered */
    async greet(settings, call) {
        const connection = this.#connect();
        try {
            if (unlessError(await connection.ask(openLine(settings), call))) return connection;
            throw new NotSent("kern-cell closed the connection");
        } catch (error) {
            connection.close();
            throw error;
        }
    }

    async close() {
        this.closer.close();
        // The workspace goes with the last kern-cell, so file calls end first.
        await Promise.allSettled([this.#starting, this.files?.settled()]);
        await this.#closeCell();
    }

    #connect() {
        const connection = new Connection(connect(this.#cell?.ready.socket));
        this.#connections.add(connection);
        connection.closed.then(() => this.#connections.delete(connection));
        return connection;
    }

    #closeCell() {
        return Promise.all([this.#cell, ...this.#connections].map((each) => each?.close()));
    }

    /** @param {Call} call */
    async #start(call) {
        try {
            const settings = { ...this.#settings, listen: true, resume: this.#cell?.ready.resume };
            const cell = await startCell(this.#binary, settings, call);
            // The old one is let go only now, as it kept the workspace.
            await this.#closeCell();
            [this.#cell, this.#cellLost] = [cell, false];
            return cell.ready;
        } finally {
            this.#starting = null;
        }
    }
}

exports.Session = Session;
