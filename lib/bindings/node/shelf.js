// Sandboxes that unrelated calls share, for their templates. Each call there gets a workspace of its own.
"use strict";

const { realpathSync, statSync } = require("node:fs");
const { SandboxError } = require("./errors.js");
const { withInput } = require("./input.js");
const { checkOptions, settingsOf } = require("./protocol.js");
const { openAtOnce, withSandbox } = require("./sandbox.js");

/** @import * as api from "./index.js" */
/** @typedef {Awaited<ReturnType<typeof openAtOnce>>} Sandbox */

const SHELF_MAX = 4;
const IDLE_MS = 3000;

/** @type {Map<string, {sandbox?: Sandbox, users: number, timer?: NodeJS.Timeout}>} */
const shelf = new Map();

/** @param {any} path */
function identity(path) {
    try {
        return [realpathSync.native(path), statSync(path).ino];
    } catch {
        return null;
    }
}

/** @param {string} key */
function close(key) {
    const entry = shelf.get(key);
    shelf.delete(key);
    clearTimeout(entry?.timer);
    return entry?.sandbox?.close();
}

/** @type {<T>(options: api.SandboxOptions, run: (sandbox: Sandbox) => Promise<T>) => Promise<T>} */
async function lend({ signal, ...options }, run) {
    const paths = [".", options.workspace, options.project, ...Object.keys(options.mounts ?? {})];
    const key = JSON.stringify([settingsOf(options), process.env, paths.map(identity)]);
    const known = shelf.get(key);
    // Options and set-up files name more that could change. One that is still opening answers to another's signal.
    const hasRoom = known ? known.sandbox : shelf.size < SHELF_MAX;
    if (!hasRoom || (options.args ?? []).length !== 0 || options.setupFiles?.length)
        return withSandbox({ ...options, signal }, run);
    const entry = known ?? { users: 0 };
    shelf.set(key, entry);
    clearTimeout(entry.timer);
    entry.users++;
    try {
        // A bound on the calls of one sandbox does not hold between these, as each stands for its own.
        const shared = { ...options, concurrency: options.concurrency && null, args: ["--workspace-per-call"] };
        return await run((entry.sandbox ??= await openAtOnce(shared, signal)));
    } finally {
        if (!entry.sandbox) close(key);
        else if (!--entry.users) entry.timer = setTimeout(close, IDLE_MS, key).unref();
    }
}

/** @type {(what: string, options: Record<string, unknown>) => void} */
function refuseLasting(what, options) {
    for (const setting of ["persist", "name"])
        if (options[setting]) {
            const why = `${what} is one call, after which nothing lasts, so it takes no ${setting}`;
            throw new SandboxError(`${why}; use a Sandbox, or withSandbox()`, { setting });
        }
}

/** @type {typeof api.runCode} */
async function runCode(code, options = {}) {
    checkOptions(options);
    refuseLasting("runCode()", options);
    const { language, cwd, stdin, text, tools, onStdout, onStderr, ...rest } = options;
    const call = { language, cwd, stdin, text, tools, onStdout, onStderr, signal: rest.signal };
    return withInput("stdin", stdin ?? "", () => lend(rest, (sandbox) => sandbox.runCode(code, call)));
}

module.exports = { runCode, refuseLasting, closeAll: () => Promise.all([...shelf.keys()].map(close)) };
