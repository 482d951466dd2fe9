// runMany: a stream of jobs in, their results out in the same order.
"use strict";

const os = require("node:os");
const { SandboxError } = require("./errors.js");
const { Runner, fieldsOf } = require("./jobs.js");
const { Progress } = require("./progress.js");
const { checkOptions } = require("./protocol.js");
const { refuseLasting } = require("./shelf.js");

/** @import * as api from "./index.js" */
/** @typedef {{result?: api.ExecutionResult, size?: number, error?: unknown}} Place a job's, in the order */

/** Later jobs go on while an earlier one runs into its deadline, until so much waits behind it. */
const AHEAD = { jobs: 1024, bytes: 128 << 20 };

/** @type {FinalizationRegistry<Batch>} for an iterator that is dropped before its end */
const dropped = new FinalizationRegistry((batch) => batch.close());

/** @param {api.ExecutionResult} result */
function sizeOf({ stdout, stderr, results, collected, files }) {
    const parts = [stdout, stderr, ...results.flatMap(({ data }) => Object.values(data)), ...Object.values(collected)];
    return parts.reduce((sum, { length }) => sum + length, 200 * files.length);
}

/** @type {(jobs: any, options: Record<string, any>) => void} */
function check(jobs, options) {
    if (typeof jobs === "string" || !(jobs?.[Symbol.iterator] ?? jobs?.[Symbol.asyncIterator]))
        throw new SandboxError("jobs must be an iterable of jobs; put a single one in an array");
    checkOptions(options);
    refuseLasting("each job of runMany()", options);
    const { workers = null, workspace, project } = options;
    if (workers !== null && !(Number.isInteger(workers) && workers > 0))
        throw new SandboxError(`workers must be a whole number above 0, not ${workers}`);
    if (workspace ?? project)
        throw new SandboxError("each job has a private workspace; share files through mounts, or a job's files");
}

/** Keeps the order and the bounds. */
class Batch {
    /** @type {Place[]} every job whose result has not been given out */
    #line = [];
    /** Of the results in the line. */
    #held = { jobs: 0, bytes: 0 };
    /** @type {Progress | undefined} */
    #progress;
    /** @type {Promise<void> | undefined} */
    #closed;
    #isReading = false;
    #hasEnded = false;
    #wake = () => {};
    #onAbort = () => this.close();
    #total;
    #jobs;
    #workers;
    #wantsProgress;
    #signal;
    #runner;

    /**
     * @param {any} jobs
     * @param {api.BatchOptions} options
     */
    constructor(jobs, { workers, progress, ...options }) {
        this.#total = jobs.length ?? jobs.size;
        this.#jobs = (jobs[Symbol.asyncIterator] ?? jobs[Symbol.iterator]).call(jobs);
        this.#workers = workers ?? os.availableParallelism?.() ?? os.cpus().length;
        this.#wantsProgress = progress;
        this.#signal = options.signal;
        this.#runner = new Runner(options);
    }

    async *results() {
        try {
            this.#signal?.throwIfAborted();
            this.#signal?.addEventListener("abort", this.#onAbort);
            await this.#runner.prepare();
            if (this.#wantsProgress && process.stderr.isTTY) this.#progress = new Progress(this.#total);
            for (;;) {
                this.#signal?.throwIfAborted();
                this.#feed();
                const [first] = this.#line;
                if (!first && this.#hasEnded) return;
                if (first && "error" in first) throw first.error;
                if (first?.result) {
                    this.#hold(-1, this.#line.shift()?.size);
                    yield first.result;
                } else await new Promise((resolve) => (this.#wake = () => resolve(null)));
            }
        } finally {
            await this.close();
        }
    }

    close() {
        return (this.#closed ??= this.#close());
    }

    async #close() {
        this.#signal?.removeEventListener("abort", this.#onAbort);
        this.#progress?.end();
        // Not awaited, as the input may be waiting for a job that never comes.
        if (!this.#hasEnded) (async () => this.#jobs.return?.())().catch(() => {});
        this.#hasEnded = true;
        this.#wake();
        await this.#runner.close();
    }

    /** @type {(sign: number, size?: number) => void} */
    #hold(sign, size = 0) {
        this.#held.jobs += sign;
        this.#held.bytes += sign * size;
    }

    #hasRoom() {
        const { jobs, bytes } = this.#held;
        return !this.#hasEnded && this.#line.length - jobs < this.#workers && jobs < AHEAD.jobs && bytes < AHEAD.bytes;
    }

    /** Results go out meanwhile, as the next job may depend on one. */
    async #feed() {
        if (this.#isReading || !this.#hasRoom()) return;
        this.#isReading = true;
        try {
            while (this.#hasRoom()) {
                const { done, value } = await this.#jobs.next();
                const job = await value;
                this.#hasEnded ||= done;
                if (!this.#hasEnded) this.#start(fieldsOf(job));
            }
        } catch (error) {
            // The jobs before it still get their results.
            this.#line.push({ error });
            this.#hasEnded = true;
        }
        this.#isReading = false;
        this.#wake();
    }

    /** @param {Record<string, any>} job */
    async #start(job) {
        /** @type {Place} */
        const place = {};
        this.#line.push(place);
        try {
            place.result = await this.#runner.run(job);
            this.#hold(1, (place.size = sizeOf(place.result)));
            this.#progress?.count(place.result.success);
        } catch (error) {
            place.error = error;
        }
        this.#wake();
    }
}

/** @type {typeof api.runMany} */
function runMany(jobs, options = {}) {
    check(jobs, options);
    const batch = new Batch(jobs, options);
    const results = batch.results();
    dropped.register(results, batch);
    return /** @type {any} */ (results);
}

module.exports = { runMany, AHEAD };
