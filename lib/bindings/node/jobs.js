// The jobs of one batch, each in a fresh box with a private workspace.
"use strict";

const { Call, Closer } = require("./call.js");
const { NotSent } = require("./connection.js");
const { SandboxError } = require("./errors.js");
const { Files } = require("./files.js");
const { withInput } = require("./input.js");
const { checkOptions, openLine, requestLine, settingsOf, unlessError } = require("./protocol.js");
const { ExecutionResult } = require("./results.js");
const { Session } = require("./session.js");

/** @import * as api from "./index.js" */
/** @import {Event, Line} from "./protocol.js" */

const JOB_KEYS = "id code language argv stdin files memoryMb env collect timeoutS cpuTimeoutS".split(" ");
/** Each memory cap takes a kern-cell. Beyond this many, one is closed when its jobs have ended. */
const SESSIONS_MAX = 4;

/** @type {(value: any) => boolean} */
const isPlain = (value) => Boolean(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value));

/** @type {(job: any) => Record<string, any>} an instance of a class may have other fields of its own */
function fieldsOf(job) {
    if (typeof job === "string") return { code: job };
    return isPlain(job) ? { ...job } : Object.fromEntries(JOB_KEYS.map((key) => [key, job?.[key]]));
}

/** @type {(job: Record<string, any>, tools: api.SandboxOptions["tools"]) => Line} */
function lineOf(job, tools) {
    checkOptions(job, JOB_KEYS);
    const { code = null, argv = null, collect, files } = job;
    if ((code === null) === (argv === null))
        throw new SandboxError("a job is a string of code, or has either code or argv");
    if (!isPlain(files ?? {}) || Object.keys(files ?? {}).some((path) => path.includes("\0")))
        throw new SandboxError("a job's files must map paths to their data");
    return requestLine({ code, argv, collect }, { ...job, tools, language: argv ? undefined : job.language });
}

class JobCall extends Call {
    /** @type {Map<string, Buffer[]>} */
    #pieces = new Map();

    /** @param {Event} event */
    hear(event) {
        super.hear(event);
        if (event.event !== "collected") return;
        if (!this.#pieces.has(event.path)) this.#pieces.set(event.path, []);
        this.#pieces.get(event.path)?.push(Buffer.from(event.base64, "base64"));
    }

    /** Without a verdict, the last file could be a part. */
    get collected() {
        const files = this.verdict ? [...this.#pieces] : [];
        return Object.fromEntries(files.map(([path, pieces]) => [path, Buffer.concat(pieces)]));
    }
}

/**
 * A connection's open line is answered with the workspace of its next request.
 * @type {(session: Session, line: Line, call: Call, files: Record<string, api.Input>) => Promise<void>}
 */
async function runWithFiles(session, line, call, files) {
    /** @type {import("./connection.js").Connection | undefined} */
    let connection;
    try {
        const ready = await session.reach(call, async () => {
            const answer = unlessError(await (connection = session.connect()).ask(openLine({}), call));
            if (!answer) throw new NotSent("kern-cell closed the connection");
            return answer;
        });
        const workspace = new Files(Object.create(session, { ready: { value: ready } }));
        for (const [path, input] of Object.entries(files))
            await withInput("data", input, () => workspace.run(["write", "--confirm-fd=1"], path, { input }));
        unlessError((await connection?.ask(line, call)) ?? null);
    } finally {
        await connection?.close();
    }
}

class Runner {
    #options;
    #closer = new Closer();
    /** @type {Map<unknown, {session: Session, started: Promise<unknown>, users: number}>} by a job's own cap */
    #sessions = new Map();
    /** @type {Set<Promise<unknown>>} */
    #running = new Set();

    /** @param {api.SandboxOptions} options */
    constructor(options) {
        const { args, concurrency } = options;
        // A bound on the calls of one sandbox does not hold between jobs, as each stands for its own.
        this.#options = { ...options, concurrency: concurrency && null };
        if (Array.isArray(args ?? [])) this.#options.args = [...(args ?? []), "--workspace-per-call"];
    }

    /** Fetches and sets up the image, and rejects with what would fail every job. */
    prepare() {
        return this.#withSession(undefined, async () => {});
    }

    /** @type {(job: Record<string, any>) => Promise<api.ExecutionResult>} */
    async run(job) {
        const running = withInput("stdin", job.stdin ?? "", () => this.#run(job));
        this.#running.add(running);
        try {
            return Object.assign(await running, { id: job.id ?? null });
        } catch (error) {
            if (!(error instanceof SandboxError)) throw error;
            const fault = { type: "startup_failed", message: error.message, setting: error.setting };
            return /** @type {any} */ (new ExecutionResult({ id: job.id, exitCode: 1, fault }));
        } finally {
            this.#running.delete(running);
        }
    }

    /** Resolves once the boxes and their workspaces are gone. */
    async close() {
        this.#closer.close();
        for (const { session } of this.#sessions.values()) session.closer.close();
        await Promise.allSettled(this.#running);
        await Promise.all([...this.#sessions.values()].map(({ session }) => session.close()));
    }

    /** @type {(job: Record<string, any>) => Promise<any>} */
    async #run(job) {
        const line = lineOf(job, this.#options.tools);
        return this.#withSession(job.memoryMb ?? undefined, async (session) => {
            const call = new JobCall(this.#options, this.#closer);
            if (Object.keys(job.files ?? {}).length) await runWithFiles(session, line, call, job.files);
            else await session.reach(call, () => session.run(line, call));
            return Object.assign(call.finish(session.ready), { collected: call.collected });
        });
    }

    /** @type {<T>(memoryMb: number | undefined, use: (session: Session) => Promise<T>) => Promise<T>} */
    async #withSession(memoryMb, use) {
        const entry = this.#sessions.get(memoryMb) ?? this.#open(memoryMb);
        this.#sessions.set(memoryMb, entry);
        entry.users++;
        try {
            await entry.started;
            return await use(entry.session);
        } finally {
            const isSpare = memoryMb !== undefined && (this.#sessions.size > SESSIONS_MAX || !entry.session.ready);
            if (!--entry.users && isSpare) {
                this.#sessions.delete(memoryMb);
                await entry.session.close();
            }
        }
    }

    /** @param {number | undefined} memoryMb */
    #open(memoryMb) {
        const session = new Session(settingsOf({ ...this.#options, ...(memoryMb !== undefined && { memoryMb }) }));
        return { session, started: session.start(new Call(this.#options, this.#closer)), users: 0 };
    }
}

module.exports = { Runner, fieldsOf };
