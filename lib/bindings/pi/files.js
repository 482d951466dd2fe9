// read, write, edit and ls: pi's own tools, on operations that run in a box. Paths and symlinks are resolved there,
// so these see just what bash sees, hidden credentials and the read-only .git included.
import path from "node:path";
import {
    createEditToolDefinition,
    createLsToolDefinition,
    createReadToolDefinition,
    createWriteToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { WORKSPACE } from "./box.js";
import { spell } from "./names.js";

/** @import {ExtensionContext, ToolDefinition} from "@earendil-works/pi-coding-agent" */
/** @import {Box} from "./box.js" */
/** @typedef {(ctx: ExtensionContext) => Box} BoxFor */

const READ = `
[ -e "$1" ] || fail "No such file in the sandbox: $1"
[ -f "$1" ] || fail "Not a regular file: $1"
[ "$(wc -c <"$1")" -le "$2" ] || fail "Too large for this tool: $1. Use bash, with head, sed or grep."
exec cat "$1"`;

// /tmp is writable too, but is gone before anything can read it.
const WRITE = `
[ ! -e "$1" ] || [ -f "$1" ] || fail "Not a regular file: $1"
case $1 in "$PWD"/*) mkdir -p "\${1%/*}" || exit ;; esac
case $(readlink -f "$1") in "$PWD"/*) ;; *) fail "Only files in $PWD can be written, and $1 is outside it" ;; esac
exec cat >"$1"`;

const LIST = `
[ -e "$1" ] || fail "Path not found: $1"
[ -d "$1" ] || fail "Not a directory: $1"
cd "$1" && [ -r . ] || fail "Cannot read directory: $1"
for name in * .[!.]* ..?*; do
    if [ -d "$name" ]; then printf 'd%s\\0' "$name"; elif [ -e "$name" ] || [ -L "$name" ]; then printf 'f%s\\0' "$name"; fi
done`;

const READ_MAX = 64 * 1024 * 1024;

/** @type {[string, RegExp][]} on the first bytes, as Latin-1 */
const IMAGE_SIGNATURES = [
    ["image/png", /^\x89PNG\r\n/],
    ["image/jpeg", /^\xff\xd8\xff/],
    ["image/gif", /^GIF8[79]a/],
    ["image/webp", /^RIFF.{4}WEBP/s],
    ["image/bmp", /^BM.{4}\0{4}/s],
];

/**
 * One of pi's tools, with operations made for each call.
 * @template Operations
 * @template {ToolDefinition<any, any, any>} Tool
 * @param {(cwd: string, options?: {operations?: Operations}) => Tool} create
 * @param {BoxFor} boxFor
 * @param {(box: Box, signal: AbortSignal | undefined) => NoInfer<Operations>} operations
 * @returns {Tool}
 */
export function inBox(create, boxFor, operations) {
    /** @type {ToolDefinition<any, any, any>["execute"]} */
    const execute = (id, params, signal, onUpdate, ctx) => {
        const box = boxFor(ctx);
        const tool = create(box.workspace, { operations: operations(box, signal) });
        // The context's directory wins over the one that a tool was made with.
        return tool.execute(id, params, signal, onUpdate, Object.create(ctx, { cwd: { value: box.workspace } }));
    };
    return { ...create(WORKSPACE), execute };
}

/**
 * @param {Box} box
 * @param {AbortSignal | undefined} signal
 */
function fileOperations(box, signal) {
    /** @type {Promise<Buffer> | undefined} a call is about one file, and asks for it up to three times */
    let content;
    /** @param {string} file */
    const readFile = (file) => (content ??= box.script(READ, [box.locate(file), `${READ_MAX}`], { signal }));
    return {
        readFile,
        /** @param {string} file */
        access: async (file) => void (await readFile(file)),
        /** @param {string} file */
        async detectImageMimeType(file) {
            const start = (await readFile(file)).toString("latin1", 0, 16);
            return IMAGE_SIGNATURES.find(([, signature]) => signature.test(start))?.[0];
        },
        /** writeFile does it, in the same box. */
        mkdir: async () => {},
        /**
         * Takes no signal, which would leave half a file.
         * @param {string} file
         * @param {string} text
         */
        async writeFile(file, text) {
            await box.script(WRITE, [box.locate(file)], { stdin: Buffer.from(text) });
        },
    };
}

/** @param {BoxFor} boxFor */
export function readTool(boxFor) {
    return inBox(createReadToolDefinition, boxFor, fileOperations);
}

/** @param {BoxFor} boxFor */
export function writeTool(boxFor) {
    return inBox(createWriteToolDefinition, boxFor, fileOperations);
}

/**
 * @param {BoxFor} boxFor
 * @returns {ReturnType<typeof createEditToolDefinition>}
 */
export function editTool(boxFor) {
    const tool = inBox(createEditToolDefinition, boxFor, fileOperations);
    const { renderCall } = tool;
    if (!renderCall) return tool;
    // Once the arguments are complete, pi's renderer reads the file on the host for a preview. The result has the diff.
    return {
        ...tool,
        renderCall: (args, theme, context) => renderCall(args, theme, { ...context, argsComplete: false }),
    };
}

/** @param {BoxFor} boxFor */
export function lsTool(boxFor) {
    return inBox(createLsToolDefinition, boxFor, (box, signal) => {
        /** @type {string[]} a letter for the type, then the name */
        let entries = [];
        /** @type {Set<string>} */
        const directories = new Set();
        return {
            // Asked first. One box then answers for every entry.
            async exists(directory) {
                entries = spell(await box.script(LIST, [box.locate(directory)], { signal }))
                    .split("\0")
                    .slice(0, -1);
                directories.add(directory);
                for (const entry of entries)
                    if (entry[0] === "d") directories.add(path.join(directory, entry.slice(1)));
                return true;
            },
            stat: (file) => ({ isDirectory: () => directories.has(file) }),
            readdir: () => entries.map((entry) => entry.slice(1)),
        };
    });
}
