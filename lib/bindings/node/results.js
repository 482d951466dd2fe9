// What a run gives back.
"use strict";

/** The properties of a Result, by MIME type. */
const TYPES = {
    text: "text/plain",
    html: "text/html",
    markdown: "text/markdown",
    svg: "image/svg+xml",
    json: "application/json",
    png: "image/png",
    jpeg: "image/jpeg",
};

class Result {
    /** @param {Record<string, string>} [data] */
    constructor(data = {}) {
        this.data = data;
    }

    formats() {
        return Object.keys(this.data);
    }
}

for (const [name, type] of Object.entries(TYPES)) {
    const binary = name === "png" || name === "jpeg";
    Object.defineProperty(Result.prototype, name, {
        get() {
            const value = this.data[type] ?? null;
            return binary && value !== null ? Buffer.from(value, "base64") : value;
        },
    });
}

class ExecutionResult {
    // Private, so that a result which is logged or made into JSON does not hold its output twice.
    #stdoutBytes;
    #stderrBytes;

    /** @param {Record<string, any>} [fields] */
    constructor(fields = {}) {
        this.#stdoutBytes = fields.stdoutBytes ?? Buffer.from(fields.stdout ?? "");
        this.#stderrBytes = fields.stderrBytes ?? Buffer.from(fields.stderr ?? "");
        this.stdout = fields.stdout ?? this.#stdoutBytes.toString();
        this.stderr = fields.stderr ?? this.#stderrBytes.toString();
        this.exitCode = fields.exitCode ?? 0;
        this.durationMs = fields.durationMs ?? 0;
        this.fault = fields.fault ?? null;
        this.files = fields.files ?? [];
        this.deleted = fields.deleted ?? [];
        this.truncated = fields.truncated ?? false;
        this.results = fields.results ?? [];
        this.error = fields.error ?? null;
        this.stateLost = fields.stateLost ?? false;
        this.image = fields.image ?? null;
        this.isolation = fields.isolation ?? null;
        this.peakMemoryBytes = fields.peakMemoryBytes ?? null;
        this.cpuMs = fields.cpuMs ?? null;
        this.limits = fields.limits ?? {};
        this.notes = fields.notes ?? [];
        this.egressDenied = fields.egressDenied ?? [];
        this.started = fields.started ?? "cold";
        this.completed = fields.completed ?? null;
        this.toolCalls = fields.toolCalls ?? [];
        this.text = fields.text ?? null;
        this.images = fields.images ?? [];
        this.id = fields.id ?? null;
        this.collected = fields.collected ?? {};
    }

    get stdoutBytes() {
        return this.#stdoutBytes;
    }

    get stderrBytes() {
        return this.#stderrBytes;
    }

    get success() {
        return this.exitCode === 0 && this.fault === null;
    }
}

exports.Result = Result;
exports.ExecutionResult = ExecutionResult;
