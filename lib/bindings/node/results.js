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
    /** @param {Record<string, any>} [fields] */
    constructor(fields = {}) {
        this.stdout = fields.stdout ?? "";
        this.stderr = fields.stderr ?? "";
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
        this.peakMemoryBytes = fields.peakMemoryBytes ?? null;
        this.cpuMs = fields.cpuMs ?? null;
        this.limits = fields.limits ?? {};
        this.notes = fields.notes ?? [];
        this.egressDenied = fields.egressDenied ?? [];
        this.started = fields.started ?? "cold";
        this.text = fields.text ?? null;
        this.images = fields.images ?? [];
    }

    get success() {
        return this.exitCode === 0 && this.fault === null;
    }
}

exports.Result = Result;
exports.ExecutionResult = ExecutionResult;
