// What a caller gives as stdin or as a file goes out piece by piece, and is never copied whole.
"use strict";

const { SandboxError } = require("./errors.js");

const PIECE_BYTES = 48 * 1024;

/** @type {(data: unknown) => data is string | Uint8Array} */
const inMemory = (data) => typeof data === "string" || data instanceof Uint8Array;

/**
 * Runs `action`, and then destroys `data` if it is a stream, as stream.pipeline would.
 * @type {<T>(name: string, data: any, action: () => Promise<T>) => Promise<T>}
 */
async function withInput(name, data, action) {
    if (!inMemory(data) && !data?.[Symbol.asyncIterator])
        throw new SandboxError(`${name} must be a string, bytes, a Readable or an async iterable`);
    // A stream may fail before its turn, which would end the process. Reading it gives the same error.
    data.on?.("error", () => {});
    return action().finally(() => data.destroy?.());
}

/**
 * Bytes pass as they are, and text is encoded a piece at a time. A piece is valid until the next is asked for.
 * @param {import("./index.js").Input} data
 */
async function* piecesOf(data) {
    const [encoder, room] = [new TextEncoder(), Buffer.allocUnsafe(PIECE_BYTES)];
    for await (const chunk of inMemory(data) ? [data] : data) {
        if (chunk instanceof Uint8Array) {
            yield Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
        } else if (typeof chunk === "string") {
            for (let at = 0; at < chunk.length;) {
                // Half a surrogate pair at the end of a full slice never fits, so it goes with the next.
                const { read, written } = encoder.encodeInto(chunk.slice(at, at + PIECE_BYTES), room);
                at += read;
                yield room.subarray(0, written);
            }
        } else throw new SandboxError(`a stream must give strings or bytes, not ${typeof chunk}`);
    }
}

/**
 * Stops early if the stream closes, and rejects only if the source fails.
 * @type {(stream: import("node:stream").Writable, pieces: AsyncIterable<string | Buffer>) => Promise<void>}
 */
async function send(stream, pieces) {
    for await (const piece of pieces) {
        if (!stream.writable) return;
        await new Promise((written) => stream.write(piece, written));
    }
}

module.exports = { PIECE_BYTES, inMemory, withInput, piecesOf, send };
