// One call while it is under way: the signals that can end it, and the events that it has heard.
"use strict";

const { isatty } = require("node:tty");
const { inspect } = require("node:util");
const { SandboxError } = require("./errors.js");
const { settingOf } = require("./protocol.js");
const { ExecutionResult, Result } = require("./results.js");

/** @import * as api from "./index.js" */
/** @import {Event} from "./protocol.js" */

/**
 * Any number of calls may share a signal, and Node warns of a leak at its eleventh listener.
 * @type {WeakMap<AbortSignal, Set<() => void>>}
 */
const watchers = new WeakMap();

/** @param {AbortSignal} signal */
function watchersOf(signal) {
    const stops = watchers.get(signal) ?? new Set();
    if (!watchers.has(signal)) signal.addEventListener("abort", () => stops.forEach((stop) => stop()));
    watchers.set(signal, stops);
    return stops;
}

/** Its signal ends the calls of a sandbox or kernel that closes. */
class Closer extends AbortController {
    close() {
        this.abort(new SandboxError("the call was ended by close()"));
    }
}

/** One growing buffer: a Buffer for each piece would cost a print loop many times its output. */
class Output {
    #bytes = Buffer.alloc(0);
    #length = 0;

    /** @param {Buffer} piece */
    add(piece) {
        const length = this.#length + piece.length;
        if (length > this.#bytes.length) {
            const larger = Buffer.allocUnsafe(Math.max(length, 2 * this.#length));
            this.#bytes.copy(larger, 0, 0, this.#length);
            this.#bytes = larger;
        }
        this.#length += piece.copy(this.#bytes, this.#length);
    }

    toString() {
        return this.#bytes.toString("utf8", 0, this.#length);
    }
}

class Call {
    #layers;
    #signals;
    #started = Date.now();
    #output = { stdout: new Output(), stderr: new Output() };
    /** @type {api.Result[]} */
    #results = [];
    /** @type {Event | undefined} */
    verdict;
    /** @type {Set<string>} */
    #warned = new Set();

    /** @param {Record<string, any>[]} layers options, of which every signal counts, and the first of each callback */
    constructor(...layers) {
        this.#layers = layers;
        this.#signals = layers.flatMap(({ signal }) => signal ?? []);
    }

    check() {
        for (const signal of this.#signals) signal.throwIfAborted();
    }

    /**
     * An abort calls `stop`, which must make `action` end. The signal's reason is then thrown.
     * @type {<T>(action: () => Promise<T>, stop: () => void) => Promise<T>}
     */
    async during(action, stop) {
        this.check();
        const watched = this.#signals.map((signal) => watchersOf(signal).add(stop));
        try {
            return await action();
        } finally {
            for (const stops of watched) stops.delete(stop);
            this.check();
        }
    }

    /**
     * For what must go on even if this call is aborted.
     * @type {<T>(promise: Promise<T>) => Promise<T>}
     */
    wait(promise) {
        return new Promise((resolve, reject) => {
            const stop = () => reject(this.#signals.find(({ aborted }) => aborted).reason);
            this.during(() => promise, stop).then(resolve, reject);
        });
    }

    /** @param {Event} event */
    hear(event) {
        if (event.event === "stdout" || event.event === "stderr") {
            const piece = "base64" in event ? Buffer.from(event.base64, "base64") : Buffer.from(event.text);
            this.#output[event.event].add(piece);
            this.#tell(event.event === "stdout" ? "onStdout" : "onStderr", piece);
        } else if (event.event === "result") {
            this.#results.push(/** @type {api.Result} */ (new Result(event.data)));
        } else if (event.event === "verdict") {
            this.verdict = event;
        } else if (event.event === "progress") {
            // At a terminal, a silent download looks like a hang.
            this.#tell("onProgress", event.message, (line) => isatty(2) && console.error("%s", line));
        }
    }

    /** There is no verdict if kern-cell died first. */
    finish() {
        const killed = { type: "killed", message: "kern-cell was killed during the call; try again" };
        const text = this.#layers[0].text && `[sandbox: killed] ${killed.message}`;
        const verdict = this.verdict ?? { event: "verdict", exit_code: 137, fault: killed, text };
        // Copying the verdict by a spread would take a tenth of a kernel cell's time.
        const fields = Object.assign(verdict, {
            stdout: this.#output.stdout.toString(),
            stderr: this.#output.stderr.toString(),
            results: this.#results,
            exitCode: verdict.exit_code,
            durationMs: Math.round(verdict.duration_ms ?? Date.now() - this.#started),
            fault: verdict.fault && { ...verdict.fault, setting: settingOf(verdict.fault) },
            stateLost: verdict.state_lost,
            peakMemoryBytes: verdict.peak_memory_bytes,
            cpuMs: verdict.cpu_ms,
            egressDenied: verdict.egress_denied,
        });
        return new ExecutionResult(fields);
    }

    /**
     * A callback that throws or rejects costs the caller a warning, not the result.
     * @type {(name: string, value: unknown, otherwise?: (value: unknown) => void) => Promise<void>}
     */
    async #tell(name, value, otherwise) {
        try {
            await (this.#layers.find((options) => options[name])?.[name] ?? otherwise)?.(value);
        } catch (error) {
            if (this.#warned.has(name)) return;
            this.#warned.add(name);
            process.emitWarning(`${name} threw ${inspect(error)}`, "SandboxWarning");
        }
    }
}

exports.Call = Call;
exports.Closer = Closer;
