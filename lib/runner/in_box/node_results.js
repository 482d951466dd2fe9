// The rich results of a Node cell: what it gives to display(), and its last expression.
"use strict";

const { EventEmitter } = require("node:events");
const util = require("node:util");

/** The last expression is assigned to this global, whose setter shows it. */
const LAST = "$_";
const MARK = `${LAST} = `;
const CANDIDATES_MAX = 100;
const NO_EXPRESSION = /^(\{|\/[/*]|(async\s+)?function\b|class\b|let\b|[\w$.[\]'"]+\s*(\+\+|--|[-+*/%|&^?]*=(?![=>])))/;
const IMPORT_OR_EXPORT =
  /^[ \t]*(import\s*['"][^'"\n]*['"]|(import|export)\s*[\w$\s,*{}]+from\s*['"][^'"\n]*['"](\s*with\s*\{[^}`]*\})?|export\s*\{[\w$\s,]*\})/gm;
const SIGNATURES = { "image/png": "89504e47", "image/jpeg": "ffd8ff" };
const AsyncFunction = /** @type {FunctionConstructor} */ (async function () {}.constructor);

/** Where the mark is, as a stack would name that place. */
let marked = { line: "", column: 0 };

/**
 * Node offers no parser, but it says whether a text is a whole list of statements.
 * @param {string} text
 */
function parses(text) {
  const script = text
    .replace(/^#!/, "//")
    .replace(IMPORT_OR_EXPORT, "0")
    .replace(/^[ \t]*export\s+(default\b)?/gm, (_, isDefault) => (isDefault ? "void " : ""))
    .replaceAll("import.meta", "meta");
  try {
    return Boolean(AsyncFunction(script));
  } catch {
    return false;
  }
}

/**
 * @param {string} head
 * @param {string} tail
 */
function isLastExpression(head, tail) {
  return (
    !NO_EXPRESSION.test(tail) &&
    // It is one statement, and has no comma outside brackets.
    parses(`if (0) ${MARK}${tail}\nelse;`) &&
    parses(`(class { last = ${tail.replace(/\bfor await\b/g, "for").replace(/\b(await|arguments)\b/g, "+0+")}\n})`) &&
    // A statement can start there, and it does not go on from the line before.
    parses(`${head}const [\n] = []`) &&
    !(/^[([`+\-/]/.test(tail) && parses(`${head}.member`))
  );
}

/**
 * @param {string} source
 * @param {string} file
 */
exports.markLastExpression = (source, file) => {
  const indent = /^[ \t]*(?=\S)/m.exec(source)?.[0] ?? "";
  const starts = source.includes(LAST) ? [] : source.matchAll(new RegExp(`(?<=^${indent}|;[ \\t]*|\\}[ \\t]+)(?=\\S)`, "gm"));
  for (const { index: at = 0 } of [...starts].slice(-CANDIDATES_MAX).reverse()) {
    const [head, tail] = [source.slice(0, at), source.slice(at)];
    if (!isLastExpression(head, tail)) continue;
    marked = { line: `${file}:${head.split("\n").length}:`, column: at - head.lastIndexOf("\n") };
    return head + MARK + tail;
  }
  return source;
};

/** @param {string} stack */
exports.restoreColumns = (stack) =>
  stack.replace(/(\/[^\s:/][^\s:]*:\d+:)(\d+)/g, (place, line, column) =>
    line === marked.line && column > marked.column ? `${line}${Math.max(marked.column, column - MARK.length)}` : place,
  );

/**
 * @param {any} value
 * @returns {Record<string, unknown>}
 */
function bundleOf(value) {
  const start = value instanceof Uint8Array ? Buffer.from(value.subarray(0, 4)).toString("hex") : "";
  const [mime] = Object.entries(SIGNATURES).find(([, signature]) => start.startsWith(signature)) ?? [];
  return mime ? { [mime]: value } : { "text/plain": util.inspect(value, { depth: 4 }) };
}

/**
 * @param {string} mime
 * @param {unknown} value
 * @returns {string | Uint8Array}
 */
function encode(mime, value) {
  if (value instanceof Uint8Array) return value;
  if (typeof value !== "string") return JSON.stringify(value) ?? "null";
  return /^image\/(?!svg)|^application\/pdf$/.test(mime) ? Buffer.from(value, "base64") : value;
}

/**
 * A timer, a server or a stream, which a script's last line leaves by the way.
 * @param {any} value
 */
function isHandle(value) {
  return value instanceof EventEmitter || typeof value?.unref === "function";
}

/** @param {(fields: (string | Uint8Array)[]) => void} send */
exports.install = (send) => {
  /** @param {any[]} values */
  const display = (...values) => {
    const isRaw = values.length > 1 && values.at(-1)?.raw === true;
    for (const bundle of isRaw ? values.slice(0, -1) : values.map(bundleOf))
      send(Object.entries(bundle).flatMap(([mime, value]) => [mime, encode(mime, value)]));
  };
  /** @param {unknown} value */
  const show = (value) => {
    try {
      // A rejection is passed on, and so is as unhandled as it was.
      if (util.types.isPromise(value)) value.then(show);
      else if (value !== undefined && !isHandle(value)) display(value);
    } catch {
      // Showing a value must not change how the cell ends.
    }
  };
  Object.defineProperty(globalThis, "display", { value: display, writable: true, configurable: true });
  Object.defineProperty(globalThis, LAST, { set: show, configurable: true });
};
