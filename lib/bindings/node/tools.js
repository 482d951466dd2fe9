// The caller's functions, which code in a box calls as tools. kern-cell checks each call before it comes here.
"use strict";

const { SandboxError } = require("./errors.js");

/** @import * as api from "./index.js" */
/** @import {Event} from "./protocol.js" */

const DEFAULT_VALUE = /\s*=\s*([\w$.-]+|"[^"]*"|'[^']*'|\[\]|\{\})/g;
const PLAIN_PARAMETERS = /^[^(=]*\(([\w$\s,.?{}[\]]*)\)|^(?:async\s+)?([\w$]+)\s*=>/;

/**
 * The parameters as the function's source has them, but without default values, which may be secrets.
 * @param {Function} execute
 */
function signatureOf(execute) {
    const source = `${execute}`;
    const [, list, single] = PLAIN_PARAMETERS.exec(source.replace(DEFAULT_VALUE, "?")) ?? [];
    return `(${source.includes("[native code]") ? "..." : (list ?? single ?? "...").replace(/\s+/g, " ").trim()})`;
}

/** @type {(tool: api.Tool) => Exclude<api.Tool, Function>} */
const partsOf = (tool) => (typeof tool === "function" ? { execute: tool } : tool);

/** @type {(tools: api.Settings["tools"] | undefined) => object | undefined} the `tools` of a line for kern-cell */
function describeTools(tools) {
    if (tools === undefined || tools === null) return undefined;
    const isObject = Object.prototype.toString.call(tools).match(/Object|Module/);
    if (!isObject || !Object.values(tools).every((tool) => typeof partsOf(tool)?.execute === "function"))
        throw new SandboxError("tools must map each name to a function, or to {execute, description, signature}", {
            setting: "tools",
        });
    return Object.fromEntries(
        Object.entries(tools).map(([name, tool]) => {
            const { execute, description, signature } = partsOf(tool);
            return [name, { signature: signature ?? signatureOf(execute), doc: description ?? "" }];
        }),
    );
}

/**
 * JSON.stringify would turn these into null or {}.
 * @type {(key: string, value: unknown) => unknown}
 */
function refuseLoss(_key, value) {
    if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`it holds ${value}`);
    const kind = [Map, Set, Promise, Function].find((each) => value instanceof each);
    if (kind) throw new TypeError(`it holds a ${kind.name}`);
    return value;
}

/**
 * Runs a tool, and resolves to the line that answers kern-cell. It fills in how the `call` ended.
 * @type {(tool: api.Tool, event: Event, call: api.ToolCall) => Promise<string>}
 */
async function runTool(tool, event, call) {
    const began = performance.now();
    // Python's arguments by name are what JavaScript passes as a last object.
    const args = Object.keys(call.kwargs).length ? [...call.args, call.kwargs] : call.args;
    let result;
    let stage = "";
    try {
        const value = await partsOf(tool).execute(...args);
        stage = "the result is not JSON: ";
        result = JSON.stringify(value, refuseLoss) ?? "null";
        call.error = null;
    } catch (error) {
        const { name = "Error", message = error } = Object(error);
        call.error = `${stage || `${name}: `}${typeof message === "string" ? message : "an object was thrown"}`;
    }
    call.durationMs = performance.now() - began;
    return `${JSON.stringify({ call: event.call, result, error: call.error?.slice(0, 4000) })}\n`;
}

module.exports = { describeTools, runTool };
