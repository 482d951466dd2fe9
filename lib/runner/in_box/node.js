// Runs a Node cell in its box, as CommonJS if it parses so and as an ES module otherwise. Node then ends by itself.
"use strict";

const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const url = require("node:url");
const util = require("node:util");
const vm = require("node:vm");

// @ts-expect-error This file is the body of a function. It gets the greeting, in which the runner's other files follow it.
const [resultsSource, toolsSource] = arguments[0].slice(2);

/** @type {(source: string) => any} */
function loadOwn(source) {
  const exported = {};
  Function("exports", "require", source)(exported, require);
  return exported;
}

/** @type {typeof import("./node_results.js")} */
const results = loadOwn(resultsSource);

const CHANNEL = 3;
const PACKET_MAX = 65000;
const RUNNER_FRAME = /\n {4}at .*\[eval\].*\)/g;
const FOREIGN_FRAME = /\n {4}at .*(node:internal\/|node:vm:|\[eval\]).*[\d)]/g;

/**
 * @param {Buffer | string} frame as a string, it has one character for each byte
 * @returns {(Buffer | string)[]} of the same type
 */
function splitFields(frame) {
  const fields = [];
  for (let at = 0; at < frame.length; ) {
    const start = frame.indexOf(":", at) + 1;
    at = start + Number(`${frame.slice(at, start - 1)}`);
    fields.push(frame.slice(start, at));
  }
  return fields;
}

/** @returns {{token: string, name: string, tools: string, source: string}} */
function receiveCell() {
  const pieces = [];
  for (let kind = "+"; kind === "+"; ) {
    const packet = Buffer.allocUnsafe(PACKET_MAX);
    const size = fs.readSync(CHANNEL, packet);
    if (!size) process.exit(0);
    kind = packet.toString("latin1", 0, 1);
    pieces.push(packet.subarray(1, size));
  }
  const [token, , name, tools, source] = splitFields(Buffer.concat(pieces));
  return { token: `${token}`, name: `${name}`, tools: `${tools}`, source: `${source}`.replace(/^\ufeff/, "") };
}

/**
 * Returns false if the code has closed the channel, or put a file of its own there.
 * @param {any} packet a string or a Buffer
 */
function sendPacket(packet) {
  try {
    return fs.fstatSync(CHANNEL).ino === channelInode && fs.writeSync(CHANNEL, packet) > 0;
  } catch {
    return false;
  }
}

/**
 * @param {string} kind
 * @param {(string | Uint8Array)[]} fields
 */
function send(kind, fields) {
  const room = PACKET_MAX - token.length - 1;
  let brief = "";
  // Making Buffers would slow a tool call. A long frame needs them, as it would fill the code's heap.
  if (fields.every((field) => typeof field === "string" && field.length < 1000))
    for (const field of fields) brief += `${Buffer.byteLength(field)}:${field}`;
  if (brief && Buffer.byteLength(brief) <= room) return void sendPacket(token + kind + brief);
  let rest = Buffer.concat(fields.flatMap((field) => [Buffer.from(`${Buffer.byteLength(field)}:`), Buffer.from(field)]));
  for (let mark = "+"; mark === "+"; rest = rest.subarray(room)) {
    mark = rest.length > room ? "+" : kind;
    if (!sendPacket(Buffer.concat([Buffer.from(token + mark), rest.subarray(0, room)]))) return;
  }
}

/**
 * Takes the frames of this file and of Node's loader out of an error's stack, which Node is about to print.
 * @param {unknown} thrown
 * @returns {string[]} the name, value and traceback
 */
function describe(thrown) {
  if (!(thrown instanceof Error)) {
    const text = util.inspect(thrown);
    return ["Uncaught", typeof thrown === "string" ? thrown : text, `${text}\n`];
  }
  const seen = new Set();
  for (let link = /** @type {unknown} */ (thrown); link instanceof Error && !seen.has(link); link = link.cause) {
    seen.add(link);
    if (typeof link.stack !== "string") continue;
    // Node prints a stack that has no frame in brackets, so such a one keeps the loader's.
    const own = results.restoreColumns(link.stack).replace(FOREIGN_FRAME, "");
    Reflect.set(link, "stack", own.includes("\n    at ") ? own : link.stack.replace(RUNNER_FRAME, ""));
  }
  const text = util.inspect(thrown).replace(FOREIGN_FRAME, "");
  return [String(thrown.name), String(thrown.message), `${text}\n`];
}

/** @param {string} text */
function cut(text) {
  const half = 100_000;
  const excess = text.length - 2 * half;
  return excess <= 0 ? text : `${text.slice(0, half)}[... ${excess} characters cut ...]${text.slice(-half)}`;
}

function reportErrors() {
  process.on("uncaughtExceptionMonitor", (thrown) => {
    if (process.listenerCount("uncaughtException") || process.hasUncaughtExceptionCaptureCallback()) return;
    try {
      send("E", describe(thrown).map(cut));
    } catch {
      // The error cannot be described. Node still prints what it can.
    }
  });
}

/**
 * Node queues what a full pipe will not take. That is lost at an exit or a crash, and fills memory in a loop.
 * @param {"stdout" | "stderr"} name
 */
function writeAtOnce(name) {
  const create = Object.getOwnPropertyDescriptor(process, name)?.get;
  /** @type {any} */
  let stream;
  const get = () => {
    if (!stream) (stream = create?.call(process))._handle?.setBlocking?.(true);
    return stream;
  };
  if (create) Object.defineProperty(process, name, { get });
}

/** @param {string} source */
function isEsModule(source) {
  if (!/\b(import|export|await|require|module|exports|__filename|__dirname)\b/.test(source)) return false;
  try {
    vm.compileFunction(source.replace(/^#!/, "//"), ["exports", "require", "module", "__filename", "__dirname"]);
    return false;
  } catch (error) {
    // A top-level await draws all kinds of messages. A module may declare its own __dirname or require.
    const { message } = /** @type {Error} */ (error);
    return /\b(import|export)\b|already been declared/.test(message) || /\bawait\b/.test(source);
  }
}

/**
 * Leaves every token where it was, unless there is an enum or the like.
 * @param {string} source
 * @returns {string}
 */
function stripTypes(source) {
  const strip = /** @type {any} */ (Module).stripTypeScriptTypes;
  if (!strip) {
    const why = `Node ${process.version} cannot strip types; write JavaScript, or use Node 22.13 or later`;
    console.error(why);
    send("E", ["Error", why, `${why}\n`]);
    process.exit(1);
  }
  const { emitWarning } = process;
  process.emitWarning = () => {}; // that this is experimental
  try {
    return strip(source);
  } catch (error) {
    try {
      return strip(source, { mode: "transform" });
    } catch {
      throw error;
    }
  } finally {
    process.emitWarning = emitWarning;
  }
}

/**
 * @param {string} source
 * @param {string} file
 */
function runCommonJs(source, file) {
  const loader = /** @type {any} */ (Module);
  const main = Object.assign(new loader(".", null), { filename: file, path: process.cwd() });
  main.paths = loader._nodeModulePaths(main.path);
  Object.assign(process, { mainModule: main }).argv[1] = file;
  // Node would take a text that does not parse for an ES module.
  main._compile(source, file, "commonjs");
  main.loaded = true;
  send("F", []);
}

// Under Landlock a set-up's packages lie above the temporary directory, but not above a workspace of the user's.
const SECOND_PLACE = process.env.KERN_TMPDIR && url.pathToFileURL(`${process.env.KERN_TMPDIR}/`).href;

const LOADER_HOOKS = `
  let cell, parentURL, toolsUrl;
  export const initialize = (data) => { [cell, parentURL, toolsUrl] = data; };
  export const resolve = (name, context, next) =>
    name === cell.url ? { url: name, shortCircuit: true }
    : name === "kern" && toolsUrl ? { url: toolsUrl, shortCircuit: true }
    : !parentURL || /^[./]/.test(name) ? next(name, context)
    : next(name, context).catch((error) => next(name, { ...context, parentURL }).catch(() => Promise.reject(error)));
  export const load = (url, context, next) => (url === cell.url ? cell : next(url, context));`;

/**
 * Gives the loader a module that is in the workspace by its address, whether or not a file is there.
 * @param {string} source
 * @param {string} file
 * @returns {string} what to import
 */
function offerEsModule(source, file) {
  const cell = { url: url.pathToFileURL(file).href, format: "module", source, shortCircuit: true };
  const loader = /** @type {any} */ (Module);
  /** @typedef {(name: string, context: object, next: (name: string, context: object) => object) => object} Hook */
  if (loader.registerHooks) {
    /** @type {Hook} */
    const answer = (name, context, next) =>
      name === cell.url ? cell : next(name === "kern" && toolsUrl ? toolsUrl : name, context);
    /** @type {Hook} */
    const resolve = (name, context, next) => {
      try {
        return answer(name, context, next);
      } catch (error) {
        if (/^[./]/.test(name)) throw error;
        try {
          return next(name, { ...context, parentURL: SECOND_PLACE });
        } catch {
          throw error;
        }
      }
    };
    loader.registerHooks({ resolve: SECOND_PLACE ? resolve : answer, load: answer });
  } else if (loader.register) {
    loader.register(`data:text/javascript,${encodeURIComponent(LOADER_HOOKS)}`, { data: [cell, SECOND_PLACE, toolsUrl] });
  } else {
    // Before 18.19 and 20.6 there are no hooks. Packages resolve through the link; relative paths do not.
    const place = fs.mkdtempSync(`${process.env.KERN_TMPDIR ?? "/dev/shm"}/cell-`);
    process.on("exit", () => fs.rmSync(place, { recursive: true, force: true }));
    fs.symlinkSync(path.resolve("node_modules"), `${place}/node_modules`);
    fs.writeFileSync(`${place}/cell.mjs`, source);
    return `${place}/cell.mjs`;
  }
  return cell.url;
}

/**
 * @param {string} source
 * @param {string} file
 */
function runEsModule(source, file) {
  const address = offerEsModule(source, (process.argv[1] = file));
  // "node -e" has these as globals, so a cell may mix require() with a top-level await.
  Object.assign(globalThis, { __filename: process.argv[1], __dirname: process.cwd() });
  let settled = false;
  let drained = false;
  process.on("beforeExit", () => (drained = true));
  process.on("exit", (code) => {
    // As Node ends a main module whose top-level await can never finish.
    if (drained && !settled && !code) process.exitCode = 13;
  });
  import(address)
    .then(() => send("F", []))
    .finally(() => (settled = true));
}

function run() {
  const code = name.endsWith(".ts") ? stripTypes(source) : source;
  const isModule = isEsModule(code);
  const file = path.resolve(isModule ? name.replace(".", ".m") : name);
  (isModule ? runEsModule : runCommonJs)(results.markLastExpression(code, file), file);
}

/** @returns {string} the address of the module "kern" */
function installTools() {
  /** @type {typeof import("./node_tools.js")} */
  const module = loadOwn(toolsSource);
  module.install(tools, { fd: CHANNEL, packetMax: PACKET_MAX, send: (fields) => send("O", fields), split: splitFields });
  return module.URL;
}

const { token, name, tools, source } = receiveCell();
const channelInode = fs.fstatSync(CHANNEL).ino;
// Or child processes and workers would start as runners.
process.execArgv.length = 0;
writeAtOnce("stdout");
writeAtOnce("stderr");
reportErrors();
results.install((fields) => send("R", fields));
const toolsUrl = tools && installTools();
process.nextTick(run);
