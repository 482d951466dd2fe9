// The module "kern", through which a Node cell calls the tools of its caller.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");

class ToolError extends Error {
  name = "ToolError";
}

/** An ES module gets the same through this address. */
exports.URL = `data:text/javascript,export const {tools,ToolError}=globalThis[Symbol.for("kern")];export default{tools,ToolError}`;

/**
 * @param {string} offer the request's "tools"
 * @param {object} channel
 * @param {number} channel.fd
 * @param {number} channel.packetMax
 * @param {(fields: string[]) => void} channel.send
 * @param {(frame: string) => any[]} channel.split
 */
exports.install = (offer, channel) => {
  /** @type {Map<string, {bytes: string, settle: (outcomeAndText: string[]) => void}>} by tag */
  const awaited = new Map();
  const packet = Buffer.allocUnsafe(channel.packetMax);
  let tags = 0;

  // A read that is under way holds the event loop, so there is one only while an answer is awaited.
  function read() {
    fs.read(channel.fd, packet, 0, packet.length, null, (error, size) => {
      if (error) throw error;
      if (!size) process.exit(0);
      const [tag, outcome, piece] = channel.split(packet.toString("latin1", 1, size));
      const answer = awaited.get(tag);
      if (answer) answer.bytes += piece;
      if (answer && outcome !== "more") {
        awaited.delete(tag);
        answer.settle([outcome, Buffer.from(answer.bytes, "latin1").toString()]);
      }
      if (awaited.size) read();
    });
  }

  /** @type {(name: string, args: unknown[]) => Promise<unknown>} */
  async function call(name, args) {
    let json;
    try {
      json = JSON.stringify(args, refuseLoss);
    } catch (cause) {
      throw new ToolError(`${name}: the arguments must be JSON: ${/** @type {Error} */ (cause).message}`);
    }
    const tag = `${tags++}`;
    // kern-cell refuses far less than a frame can hold, and would not hear of a frame that is too long.
    channel.send([tag, name, json.slice(0, 12 << 20), "{}"]);
    const [outcome, text] = await new Promise((settle) => {
      awaited.set(tag, { bytes: "", settle });
      if (awaited.size === 1) read();
    });
    if (outcome === "error") throw new ToolError(`${name}: ${text}`);
    return JSON.parse(text);
  }

  /** @type {Record<string, (...args: unknown[]) => Promise<unknown>>} */
  const tools = {};
  for (const [name, { signature = "(...)", doc = "" }] of Object.entries(JSON.parse(offer)))
    tools[name] = Object.assign((/** @type {unknown[]} */ ...args) => call(name, args), { signature, doc });

  const kern = { tools, ToolError };
  Object.defineProperty(globalThis, Symbol.for("kern"), { value: kern });
  const loader = /** @type {any} */ (Module);
  const load = loader._load;
  loader._load = (/** @type {unknown[]} */ ...request) => (request[0] === "kern" ? kern : load.apply(loader, request));
};

/**
 * JSON.stringify would turn these into null or {}.
 * @type {(key: string, value: unknown) => unknown}
 */
function refuseLoss(_key, value) {
  const isLost = typeof value === "number" ? !Number.isFinite(value) : [Map, Set, Promise, Function].some((kind) => value instanceof kind);
  if (isLost) throw new TypeError(`${typeof value === "number" ? value : `a ${value?.constructor.name}`} is not JSON`);
  return value;
}
