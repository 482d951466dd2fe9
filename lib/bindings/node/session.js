// A sandbox from its opening to its close: its connections, and a new kern-cell whenever one has died.
"use strict";

const { connect } = require("node:net");
const { Binary } = require("./binary.js");
const { Call, Closer } = require("./call.js");
const { Connection, NotSent } = require("./connection.js");
const { SandboxError } = require("./errors.js");
const { Files } = require("./files.js");
const { openLine, readyEvent, unlessError } = require("./protocol.js");

/** @import {Event, Line} from "./protocol.js" */

const IDLE_CONNECTIONS = 4;
const RESTARTS_PER_CALL = 3;
const BUSY_RETRY_MS = 50;

class Session {
    binary = new Binary();
    closer = new Closer();
    files = new Files(this);
    /** @type {Event | undefined} the latest kern-cell's */
    ready;
    /** @type {(() => Promise<import("./binary.js").Ending>) | undefined} resolves once nothing is left of that kern-cell */
    #closeCell;
    /** @type {Promise<Event> | null} */
    #starting = null;
    #settings;
    /** @type {Connection[]} */
    #idle = [];
    /** @type {Set<Connection>} */
    #connections = new Set();
    #running = 0;

    /** @param {object} settings */
    constructor(settings) {
        this.#settings = settings;
    }

    /** Starts a kern-cell, unless that is under way. An abort of `call` ends the start for all. */
    start(call = new Call(this.closer)) {
        return (this.#starting ??= this.#startCell(call).finally(() => (this.#starting = null)));
    }

    /**
     * Runs `attempt`, and runs it again with a new kern-cell if it could not reach this one.
     * @type {<T>(call: Call, attempt: () => Promise<T>) => Promise<T>}
     */
    async reach(call, attempt) {
        /** @type {Event | undefined} */
        let lost;
        for (let restarts = 0; ; ) {
            call.check();
            const { ready } = this;
            try {
                if (ready !== lost) return await attempt();
                await call.wait(this.start());
            } catch (error) {
                if (ready !== lost && !(error instanceof NotSent)) throw error;
                // A full backlog passes, and so does Node's own lack of fds while other calls hold some.
                const code = /** @type {any} */ (error)?.cause?.code;
                if (code === "EAGAIN" || (code === "EMFILE" && this.#running))
                    await new Promise((resolve) => setTimeout(resolve, BUSY_RETRY_MS));
                else if (code === "EMFILE" || ++restarts > RESTARTS_PER_CALL) throw error;
                else if (ready?.settings.name) throw hasEnded(ready.settings.name, error);
                else lost = ready;
            }
        }
    }

    /** @type {(line: Line, call: Call) => Promise<Event | null>} for no kernel; resolves to the last event */
    async run(line, call) {
        this.#idle = this.#idle.filter(({ socket }) => socket.writable);
        // A stream can be read only once, so kern-cell must first show that it is alive.
        const streamed = typeof line !== "string";
        const connection = streamed ? await this.greet({}, call) : (this.#idle.pop() ?? this.connect());
        this.#running++;
        let last;
        try {
            return unlessError((last = await connection.ask(line, call)));
        } finally {
            this.#running--;
            const isAnswered = last && last.event !== "error";
            if (isAnswered && this.#idle.length < IDLE_CONNECTIONS) this.#idle.push(connection);
            else connection.close();
        }
    }

    /** Resolves once a kern-cell has answered. close() does not end it, as it lets file calls finish. */
    revive() {
        const call = new Call();
        return this.reach(call, async () => {
            if (!(await this.run(openLine({}), call))) throw new NotSent("kern-cell closed the connection");
        });
    }

    /** @type {(settings: object, call: Call) => Promise<Connection>} a new one, with its open line answered */
    async greet(settings, call) {
        const connection = this.connect();
        try {
            connection.ready = unlessError(await connection.ask(openLine(settings), call));
            if (connection.ready) return connection;
            throw new NotSent("kern-cell closed the connection");
        } catch (error) {
            connection.close();
            throw error;
        }
    }

    async close() {
        this.closer.close();
        // The workspace goes with the last kern-cell, so file calls end first.
        await Promise.allSettled([this.#starting, this.files.settled()]);
        // A named sandbox outlasts this kern-cell, and so would they. A process gets its verdict first.
        if (this.ready?.settings.persist) await Promise.all([...this.#connections].map((each) => each.close()));
        const ending = await this.#closeCell?.();
        // Its last words say where a draft is kept.
        if (ending?.said && !ending.failed) process.stderr.write(`${ending.said}\n`);
        this.#closeCell = undefined;
    }

    connect() {
        const connection = new Connection(connect(this.ready?.socket));
        this.#connections.add(connection);
        connection.closed.then(() => this.#connections.delete(connection));
        return connection;
    }

    /** @param {Call} call */
    async #startCell(call) {
        const { child, close } = await this.binary.start(["cell"]);
        // Its stdout outlives it and keeps a private workspace, until we close that.
        child.on("exit", close);
        try {
            const line = openLine({ ...this.#settings, listen: true, resume: this.ready?.resume });
            // kern-cell ends when its reader is gone, even in the middle of a pull or a set-up.
            const stop = () => child.stdout.destroy();
            const answer = await new Connection(child.stdout, child.stdin).ask(line, call, stop);
            const ready = answer && readyEvent(answer, this.binary.file);
            if (!ready || !child.stdout.writable)
                throw (await close()).failed ?? new SandboxError("kern-cell ended early");
            // If Node exits, the pipes close and kern-cell clears up.
            for (const handle of [child.off("exit", close), child.stdin, child.stderr]) handle.unref();
            // The old one is let go only now, as it kept the workspace.
            await this.#closeCell?.();
            this.#closeCell = close;
            return (this.ready = ready);
        } catch (error) {
            await close();
            throw error;
        }
    }
}

/** @type {(name: string, cause: unknown) => SandboxError} */
function hasEnded(name, cause) {
    const remedy = "close() this one, and open a new one under that name";
    return new SandboxError(`the sandbox ${name} has ended; ${remedy}`, { cause, setting: "name" });
}

exports.Session = Session;
