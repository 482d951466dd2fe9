// kern as the `experimental_sandbox` of the Vercel AI SDK. kern-frameworks(7) is the manual.
"use strict";

const { Readable } = require("node:stream");
const { Sandbox, SandboxError } = require("./index.js");

/** @import {Experimental_SandboxSession as Session} from "ai" with {"resolution-mode": "import"} */
/** @import * as kern from "./index.js" */

/** Models write for bash, which not every image has. */
const SHELL = ["sh", "-c", 'command -v bash >/dev/null && exec bash -c "$0"; exec sh -c "$0"'];

/** The AI SDK has no place for a fault, so this text goes at the end of stderr, where the model reads it. */
const STATUS = /** @type {const} */ ({ style: "status" });
const OUTPUT_CUT = "[sandbox note] The output was longer than maxOutputBytes, and its middle is left out.";

const IS_A_DIRECTORY = { errno: 21, code: "EISDIR" };

/** A process waits, as on a full pipe, while this much of one of its streams is unread. */
const UNREAD_BYTES = 16 << 20;
const BYTES_TO_QUEUE_A_PIECE = 256;

/** @type {(options?: kern.SandboxOptions) => Promise<import("./ai.js").KernSandboxSession>} */
async function createKernSandbox(options = {}) {
    const names = { persist: "kern-sandbox/ai", ...options.names };
    const sandbox = await new Sandbox({ trackFiles: false, ...options, names, persist: true }).open();
    const close = () => sandbox.close();

    /** @type {Session["readBinaryFile"]} */
    const readBinaryFile = ({ path, abortSignal: signal }) =>
        // Code can make a sparse file of any size, which must not fill the caller's memory.
        sandbox.readFile(path, { maxBytes: sandbox.maxOutputBytes, signal }).catch(nullIfMissing);

    return {
        kern: sandbox,
        close,
        [Symbol.asyncDispose]: close,
        description: sandbox.description,
        run: (options) => run(sandbox, options),
        spawn: /** @type {Session["spawn"]} */ ((/** @type {SpawnOptions} */ options) => spawn(sandbox, options)),
        readBinaryFile,
        async readFile({ path, abortSignal: signal }) {
            const stream = await sandbox.readStream(path, { signal }).catch(nullIfMissing);
            return stream && webStream(stream);
        },
        async readTextFile({ encoding, startLine = 1, endLine = Infinity, ...file }) {
            const bytes = await readBinaryFile(file);
            if (!bytes) return null;
            const text = Buffer.from(bytes).toString(/** @type {BufferEncoding} */ (encoding));
            const lines = text.split("\n");
            const range = lines.slice(Math.max(startLine - 1, 0), Math.max(endLine, 0)).join("\n");
            return endLine < lines.length ? range.replace(/\r$/, "") : range;
        },
        writeFile: async ({ path, content, abortSignal: signal }) =>
            sandbox.writeFile(path, Readable.fromWeb(/** @type {any} */ (content)), { signal }),
        writeBinaryFile: ({ path, content, abortSignal: signal }) => sandbox.writeFile(path, content, { signal }),
        writeTextFile: async ({ path, content, encoding, abortSignal: signal }) =>
            sandbox.writeFile(path, Buffer.from(content, /** @type {BufferEncoding} */ (encoding)), { signal }),
        async stat({ path, abortSignal: signal }) {
            const entry = await sandbox.stat(path, { signal }).catch(nullIfMissing);
            // Only a symlink that leads nowhere keeps that type.
            if (!entry || entry.type === "symlink") return null;
            return { type: entry.type === "dir" ? "directory" : entry.type, size: entry.size };
        },
        async listDirectory({ path, abortSignal: signal }) {
            const entries = await sandbox.listDir(path, { signal }).catch(nullFor("ENOENT"));
            return entries && entries.map(({ name, type }) => ({ name, type: type === "dir" ? "directory" : type }));
        },
        async deleteFile({ path, abortSignal: signal }) {
            const entry = await sandbox.stat(path, { signal }).catch(nullFor("ENOENT", "ENOTDIR", "ELOOP"));
            if (entry?.type === "dir" && entry.target === null)
                throw Object.assign(new SandboxError(`delete '${path}': it is a directory`), IS_A_DIRECTORY);
            return (await sandbox.remove(path, { signal }).catch(nullIfMissing)) !== null;
        },
    };
}

/** @type {(sandbox: kern.Sandbox, options: Parameters<Session["run"]>[0]) => ReturnType<Session["run"]>} */
async function run(sandbox, { command, workingDirectory: cwd, env, abortSignal: signal, maxOutputLength: most }) {
    if (most !== undefined && !(Number.isSafeInteger(most) && most > 0))
        throw new SandboxError("maxOutputLength must be a whole number above 0");
    const result = await sandbox.run([...SHELL, command], { cwd, env, signal, text: STATUS });
    const { exitCode, stdout, stderr } = result;
    const status = [result.text, result.truncated && OUTPUT_CUT].filter(Boolean).join("\n");
    const ending = status && `${stderr && "\n"}${status}\n`;
    if (most === undefined) return { exitCode, stdout, stderr: stderr + ending };
    return {
        exitCode,
        stdout: head(stdout, most),
        stderr: head(head(stderr, most - ending.length) + ending, most),
        stdoutLength: stdout.length,
        stderrLength: stderr.length + ending.length,
    };
}

/** @typedef {Parameters<Session["spawn"]>[0]} SpawnOptions */

/** @type {(sandbox: kern.Sandbox, options: SpawnOptions) => ReturnType<Session["spawn"]>} */
async function spawn(sandbox, { command, workingDirectory: cwd, env, abortSignal: signal, stdin }) {
    /** @type {kern.Process | undefined} */
    let child;
    let wasKilled = false;
    const pace = () => (stdout.isFull() || stderr.isFull() ? child?.pauseOutput() : child?.resumeOutput());
    const [stdout, stderr] = [outputStream(pace), outputStream(pace)];
    const callbacks = { onStdout: stdout.add, onStderr: stderr.add };
    const started = (child = await sandbox.start([...SHELL, command], {
        cwd,
        env,
        signal,
        text: STATUS,
        ...callbacks,
    }));
    const ended = started
        .wait()
        .then(({ exitCode, text }) => {
            if (text && !wasKilled) stderr.add(Buffer.from(`${text}\n`));
            return { exitCode };
        })
        .finally(() => [stdout, stderr].forEach(({ end }) => end()));
    const settled = ended.catch(() => {});
    const closeStdin = () => started.closeStdin();
    if (!stdin) await closeStdin();
    return {
        ...(started.pid !== null && { pid: started.pid }),
        ...(stdin && {
            stdin: new WritableStream({ write: (bytes) => started.write(bytes), close: closeStdin, abort: closeStdin }),
        }),
        stdout: stdout.stream,
        stderr: stderr.stream,
        wait: () => ended,
        async kill() {
            wasKilled = true;
            await started.kill();
            await settled;
        },
    };
}

/** @param {() => void} onChange is called when the stream may have become full, or has room again */
function outputStream(onChange) {
    /** @type {ReadableStreamDefaultController<Uint8Array> | null} null once its reader has cancelled it */
    let queue = null;
    /** @type {ReadableStream<Uint8Array>} */
    const stream = new ReadableStream(
        {
            start: (controller) => void (queue = controller),
            pull: onChange,
            cancel() {
                queue = null;
                onChange();
            },
        },
        { highWaterMark: UNREAD_BYTES, size: (bytes) => (bytes?.length ?? 0) + BYTES_TO_QUEUE_A_PIECE },
    );
    return {
        stream,
        isFull: () => (queue?.desiredSize ?? 1) <= 0,
        end: () => queue?.close(),
        /** @param {Uint8Array} bytes */
        add(bytes) {
            queue?.enqueue(bytes);
            onChange();
        },
    };
}

/**
 * Readable.toWeb would hide an abort's reason, and read far ahead.
 * @type {(stream: Readable) => ReadableStream<Uint8Array>}
 */
function webStream(stream) {
    const pieces = stream[Symbol.asyncIterator]();
    return new ReadableStream({
        async pull(controller) {
            const { done, value } = await pieces.next();
            if (done) controller.close();
            else controller.enqueue(value);
        },
        cancel: () => void stream.destroy(),
    });
}

/** @type {(text: string, length: number) => string} without half a surrogate pair at its end */
const head = (text, length) => text.slice(0, Math.max(length, 0)).replace(/[\ud800-\udbff]$/, "");

/** @type {(...codes: string[]) => (error: unknown) => null} */
const nullFor =
    (...codes) =>
    (error) => {
        if (error instanceof SandboxError && codes.includes(error.code ?? "")) return null;
        throw error;
    };
const nullIfMissing = nullFor("ENOENT", "ENOTDIR");

exports.createKernSandbox = createKernSandbox;
