// read, write, edit and ls: pi's own tools, on the sandbox's file calls. Paths and symlinks are resolved in the box,
// so these see just what bash sees, hidden credentials and the read-only .git included.
import path from "node:path";
import {
    createEditToolDefinition,
    createLsToolDefinition,
    createReadToolDefinition,
    createWriteToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { WORKSPACE } from "./box.js";

/** @import {ExtensionContext, ToolDefinition} from "@earendil-works/pi-coding-agent" */
/** @import {FileEntry, Sandbox} from "../node/index.js" */
/** @import {Box} from "./box.js" */
/** @typedef {(ctx: ExtensionContext) => Box} BoxFor */

const READ_MAX = 64 * 1024 * 1024;
const LINKS_MAX = 40;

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
 * Whether a write would land outside the project. The sandbox names all that lies inside by a relative path.
 * @type {(sandbox: Sandbox, workspace: string, file: string, links?: number) => Promise<boolean>}
 */
async function leadsOut(sandbox, workspace, file, links = 0) {
    const entry = await sandbox.stat(file).catch(unlessMissing);
    if (!entry) return leadsOut(sandbox, workspace, path.dirname(file), links);
    if (entry.target === null) return path.isAbsolute(entry.path);
    const from = path.isAbsolute(entry.target) ? "" : `${path.resolve(workspace, entry.path, "..")}/`;
    return links === LINKS_MAX || leadsOut(sandbox, workspace, from + entry.target, links + 1);
}

/** @param {any} error */
function unlessMissing(error) {
    if (error.code !== "ENOENT") throw error;
    return null;
}

/**
 * Of an error that has a `code`, pi's edit shows nothing else.
 * @type {(error: any) => never}
 */
function throwPlain(error) {
    const hint = error.code === "EFBIG" ? ". Use bash, with head, sed or grep." : "";
    throw new Error(error.message + hint, { cause: error });
}

/**
 * @param {Box} box
 * @param {AbortSignal | undefined} signal
 */
function fileOperations(box, signal) {
    /** @type {Promise<Buffer> | undefined} a call is about one file, and asks for it up to three times */
    let content;
    /** @param {string} file */
    async function readFile(file) {
        const { sandbox } = await box.ready(signal);
        return (content ??= sandbox.readFile(box.locate(file), { maxBytes: READ_MAX }).catch(throwPlain));
    }
    return {
        readFile,
        /** @param {string} file */
        access: async (file) => void (await readFile(file)),
        /** @param {string} file */
        async detectImageMimeType(file) {
            const start = (await readFile(file)).toString("latin1", 0, 16);
            return IMAGE_SIGNATURES.find(([, signature]) => signature.test(start))?.[0];
        },
        /** writeFile does it. */
        mkdir: async () => {},
        /**
         * @param {string} file
         * @param {string} text
         */
        async writeFile(file, text) {
            const [{ sandbox }, target] = [await box.ready(signal), box.locate(file)];
            if (await leadsOut(sandbox, box.workspace, target))
                throw new Error(`Only files in ${box.workspace} can be written, and ${target} is outside it`);
            await sandbox.writeFile(target, text);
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
        /** @type {Map<string, FileEntry>} by the path under which pi will ask */
        let entries = new Map();
        return {
            // Asked first. One listing then answers for every entry but a symlink.
            async exists(directory) {
                const { sandbox } = await box.ready(signal);
                const listed = await sandbox.listDir(box.locate(directory)).catch(unlessMissing);
                entries = new Map(listed?.map((entry) => [path.join(directory, entry.name), entry]));
                return listed !== null;
            },
            async stat(file) {
                let type = entries.get(file)?.type ?? "dir";
                if (type === "symlink") {
                    const { sandbox } = await box.ready(signal);
                    type = (await sandbox.stat(box.locate(file)).catch(() => null))?.type ?? type;
                }
                return { isDirectory: () => type === "dir" };
            },
            readdir: () => [...entries.values()].map(({ name }) => name),
        };
    });
}
