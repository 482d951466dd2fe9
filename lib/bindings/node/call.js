// One call while it is under way: the signals that can end it, and the events that it has heard.
"use strict";

const { inspect } = require("node:util");
const { SandboxError } = require("./errors.js");
const { camelCase, settingOf } = require("./protocol.js");
const { ExecutionResult, Result } = require("./results.js");
const { runTool } = require("./tools.js");

/** @import {Event} from "./protocol.js" */

/** @typedef {Partial<AbortSignal>} Signal a real one, or a Closer's */

/**
 * Any number of calls may share a signal, and Node warns of a leak at its eleventh listener.
 * @type {WeakMap<Signal, Set<() => void>>}
 */
const watchers = new WeakMap();

/** @param {Signal} signal */
function watchersOf(signal) {
    const stops = watchers.get(signal) ?? new Set();
    if (!watchers.has(signal)) signal.addEventListener?.("abort", () => stops.forEach((stop) => stop()));
    watchers.set(signal, stops);
    return stops;
}

/** Ends the calls of a sandbox or kernel. An AbortController would add a millisecond to Node's start. */
class Closer {
    signal = { aborted: false, reason: {} };

    close() {
        this.signal.aborted = true;
        this.signal.reason = new SandboxError("the call was ended by close()");
        watchersOf(this.signal).forEach((stop) => stop());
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

    get bytes() {
        return this.#bytes.subarray(0, this.#length);
    }
}

class Call {
    #layers;
    #signals;
    #since = Date.now();
    #output = { stdout: new Output(), stderr: new Output() };
    /** @type {Result[]} */
    #results = [];
    /** @type {import("./index.js").ToolCall[]} */
    #toolCalls = [];
    /** @type {Event | undefined} */
    verdict;
    /** @type {Event | undefined} only for a process in the background */
    started;
    /** @type {((event: Event) => void) | undefined} */
    onStarted;
    /** @type {Set<string>} */
    #warned = new Set();

    /** @param {Record<string, any>[]} layers options, of which every signal counts, and the first of each callback and of `tools` */
    constructor(...layers) {
        this.#layers = layers;
        this.#signals = layers.flatMap(({ signal }) => signal ?? []);
    }

    check() {
        for (const { aborted, reason } of this.#signals) if (aborted) throw reason;
    }

    /**
     * An abort throws the signal's reason: at once, or else after `stop` has made `promise` end.
     * @type {<T>(promise: Promise<T>, stop?: () => void) => Promise<T>}
     */
    wait(promise, stop) {
        let onAbort = () => {};
        return new Promise((resolve, reject) => {
            promise.then(resolve, reject);
            onAbort = stop ?? reject;
            for (const signal of this.#signals) watchersOf(signal).add(onAbort);
            if (this.#signals.some(({ aborted }) => aborted)) onAbort();
        }).finally(() => {
            for (const signal of this.#signals) watchersOf(signal).delete(onAbort);
            this.check();
        });
    }

    /** @param {Event} event */
    hear(event) {
        if (event.event === "stdout" || event.event === "stderr") {
            const piece = "base64" in event ? Buffer.from(event.base64, "base64") : Buffer.from(event.text);
            if (!event.passing) this.#output[event.event].add(piece);
            if (!event.repeated) this.#tell(event.event === "stdout" ? "onStdout" : "onStderr", piece);
        } else if (event.event === "started") {
            this.started = event;
            this.onStarted?.(event);
        } else if (event.event === "result") {
            this.#results.push(new Result(event.data));
        } else if (event.event === "verdict") {
            this.verdict = event;
        } else if (event.event === "progress") {
            // At a terminal, a silent download looks like a hang.
            const show = () => process.stderr.isTTY && console.error(event.message);
            this.#tell("onProgress", event.message, show);
        }
    }

    /** @type {(event: Event) => Promise<string>} resolves to the line that answers it */
    callTool(event) {
        const { name, args, kwargs } = event;
        const call = { name, args, kwargs, error: "the call ended before the tool did", durationMs: 0 };
        this.#toolCalls.push(call);
        return runTool(this.#layers.find(({ tools }) => tools)?.tools[name], event, call);
    }

    /** @param {Event | undefined} ready which has the verdict for when kern-cell died first */
    finish(ready) {
        const verdict = this.verdict ?? { ...ready?.if_killed, duration_ms: Date.now() - this.#since };
        return new ExecutionResult({
            ...Object.fromEntries(Object.entries(verdict).map(([key, value]) => [camelCase(key), value])),
            stdoutBytes: this.#output.stdout.bytes,
            stderrBytes: this.#output.stderr.bytes,
            results: this.#results,
            toolCalls: this.#toolCalls.map((call) => ({ ...call })),
            durationMs: Math.round(verdict.duration_ms),
            fault: verdict.fault && { ...verdict.fault, setting: settingOf(verdict.fault) },
            text: this.#layers[0].text ? verdict.text : null,
        });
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
