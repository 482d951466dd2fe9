// Options become lines for kern-cell(1), which knows the settings and judges their values. Only what JSON
// would lose is refused here.
"use strict";

const { SandboxError, MountRefused } = require("./errors.js");
const { PIECE_BYTES, inMemory, piecesOf } = require("./input.js");
const { describeTools } = require("./tools.js");

/** @typedef {{event: string, [key: string]: any}} Event */
/** @typedef {string | AsyncIterable<string>} Line with its newline, whole or in pieces */

const PROTOCOL = 2;

/** The options of a sandbox that are no settings of kern-cell, and the reverse. */
const OWN_OPTIONS = ["onStdout", "onStderr", "onProgress", "signal", "names", "tools"];
const PROTOCOL_KEYS = ["protocol", "kernel", "check", "listen", "resume", "attach", "camelCase"];

/** @param {string} name */
const snakeCase = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
/** @param {string} key */
const camelCase = (key) => key.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());
/** @param {Record<string, any>} errorOrFault */
const settingOf = ({ setting }) => (setting ? camelCase(setting) : null);
/** @param {unknown} value */
const typeOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

/**
 * A misspelt option must not pass for its default. Without `known`, kern-cell will judge the names.
 * @type {(options: any, known?: string[]) => void}
 */
function checkOptions(options, known) {
    if (typeOf(options) !== "Object") throw new SandboxError("the options must be an object");
    for (const [name, value] of Object.entries(options)) {
        if (known ? !known.includes(name) : name !== camelCase(name) || PROTOCOL_KEYS.includes(name)) {
            const bare = camelCase(name).toLowerCase();
            const meant = (known ?? [camelCase(name)]).find((other) => other.toLowerCase().startsWith(bare));
            const hint = meant && meant !== name ? `did you mean ${meant}?` : "see kern-sdk(3)";
            throw new SandboxError(`unknown option ${name}; ${hint}`);
        }
        if (value === undefined || value === null) continue;
        if (/^on[A-Z]/.test(name) && typeof value !== "function")
            throw new SandboxError(`${name} must be a function`);
        if (name === "signal" && typeof value.throwIfAborted !== "function")
            throw new SandboxError("signal must be an AbortSignal");
    }
}

/**
 * JSON.stringify would turn NaN into null, which lifts a cap, and a Map or Set into {}.
 * @type {(value: any, name: string, setting: string | null) => void}
 */
function checkJson(value, name, setting) {
    const type = typeOf(value);
    if (type === "Array" || type === "Object") {
        for (const item of Object.values(value)) checkJson(item, name, setting);
    } else if (!["Null", "Undefined", "String", "Boolean"].includes(type) && !Number.isFinite(value)) {
        const what = type === "Number" ? value : `a ${type}`;
        throw new SandboxError(`${name} cannot be or hold ${what}`, { setting });
    }
}

/** @type {(options: Record<string, any>, areSettings?: boolean) => Record<string, any>} */
function toJson(options, areSettings = true) {
    /** @type {Record<string, any>} */
    const json = {};
    for (const [name, value] of Object.entries(options)) {
        if (value === undefined || (areSettings && OWN_OPTIONS.includes(name))) continue;
        checkJson(value, options.names?.[name] ?? name, areSettings ? name : null);
        json[snakeCase(name)] = value;
    }
    return json;
}

/** @type {(options: import("./index.js").SandboxOptions) => object} a deep copy, for the first line */
function settingsOf(options) {
    const given = JSON.parse(JSON.stringify({ ...toJson(options), names: toJson(options.names ?? {}) }));
    return { concurrency: null, ...given, tools: describeTools(options.tools), protocol: PROTOCOL, camel_case: true };
}

/** @param {object} open */
const openLine = (open) => `${JSON.stringify({ open })}\n`;

/** @param {object} action */
const actionLine = (action) => `${JSON.stringify(toJson(action, false))}\n`;

/** @type {(program: object, options: import("./index.js").RunCodeOptions) => Line} */
function requestLine(program, { language, cwd, env, timeoutS, cpuTimeoutS, stdin, text, tools }) {
    const request = { ...toJson({ ...program, language, cwd, text }, false), ...toJson({ env, timeoutS, cpuTimeoutS }) };
    if ("code" in program) request.tools = describeTools(tools);
    if (stdin && !(inMemory(stdin) && stdin.length <= PIECE_BYTES)) return streamedLine(request, stdin);
    if (inMemory(stdin)) request.stdin_base64 = Buffer.from(stdin).toString("base64");
    return `${JSON.stringify(request)}\n`;
}

/** @type {(request: object, stdin: import("./index.js").Input) => AsyncIterable<string>} */
async function* streamedLine(request, stdin) {
    yield JSON.stringify({ ...request, stdin_base64: "" }).slice(0, -'"}'.length);
    for await (const bytes of piecesOf(stdin))
        for (let at = 0; at < bytes.length;) yield bytes.toString("base64", at, (at += PIECE_BYTES));
    yield '"}\n';
}

/** @type {(line: string) => Event} */
function parseEvent(line) {
    try {
        const event = JSON.parse(line);
        if (typeof event.event === "string") return event;
    } catch {
        // Told below, with the line.
    }
    throw new SandboxError(`kern-cell sent what is no event, so check KERN_BIN: ${line.slice(0, 200)}`);
}

/** @param {Buffer} output */
const jsonLines = (output) => output.toString().split("\n").filter(Boolean).map((line) => JSON.parse(line));

/** @type {(answer: Event | null) => string} of the answer to a `publish` line */
function hostOf(answer) {
    if (answer?.host) return answer.host;
    throw new SandboxError(`cannot publish the port: ${answer?.fault?.message ?? "kern-cell has ended"}`);
}

/** The process that a request names is gone. */
class ProcessEnded extends SandboxError {}

/** @type {<T extends Event | null>(event: T) => T} */
function unlessError(event) {
    if (event?.event !== "error") return event;
    const Class = event.kind === "mount_refused" ? MountRefused : event.kind === "ended" ? ProcessEnded : SandboxError;
    throw new Class(event.message, { setting: settingOf(event) });
}

/** @type {(answer: Event, file: string) => Event} checks the answer of that binary to its first line */
function readyEvent(answer, file) {
    if (answer.protocol === PROTOCOL) return unlessError(answer);
    const theirs = `${file} speaks ${answer.protocol ?? "an older one"}`;
    const remedy = "install both from one release, or point KERN_BIN at the kern that goes with the package";
    throw new SandboxError(`kern-sandbox for Node speaks protocol ${PROTOCOL}, but ${theirs}; ${remedy}`);
}

module.exports = {
    camelCase,
    settingOf,
    checkOptions,
    toJson,
    settingsOf,
    openLine,
    actionLine,
    requestLine,
    parseEvent,
    jsonLines,
    hostOf,
    ProcessEnded,
    unlessError,
    readyEvent,
};
