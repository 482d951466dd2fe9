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
    stdout = "";
    stderr = "";
    exitCode = 0;
    durationMs = 0;
    fault = null;
    files = [];
    truncated = false;
    results = [];
    error = null;
    stateLost = false;
    image = null;
    peakMemoryBytes = null;
    cpuMs = null;
    limits = {};
    notes = [];
    egressDenied = [];
    started = "cold";
    text = null;
    images = [];

    /** @param {Record<string, any>} [fields] */
    constructor(fields = {}) {
        for (const [name, empty] of Object.entries(this)) Reflect.set(this, name, fields[name] ?? empty);
    }

    get success() {
        return this.exitCode === 0 && this.fault === null;
    }
}

exports.Result = Result;
exports.ExecutionResult = ExecutionResult;
