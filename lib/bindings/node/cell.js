// One kern-cell process.
"use strict";

const { Connection } = require("./connection.js");
const { SandboxError } = require("./errors.js");
const { openLine, readyEvent } = require("./protocol.js");

/**
 * `close` resolves once nothing is left of the process, even if that was killed long before.
 * @typedef {{ready: import("./protocol.js").Event, close: () => Promise<unknown>}} Cell
 */

/** @type {(binary: import("./binary.js").Binary, settings: object, call: import("./call.js").Call) => Promise<Cell>} */
async function startCell(binary, settings, call) {
    const { child, ended } = await binary.start(["cell"]);
    const [stdin, stdout, stderr] = /** @type {import("node:net").Socket[]} */ (child.stdio.slice(0, 3));
    const close = () => {
        for (const handle of [child, stdin, stdout, stderr]) handle.ref();
        // Its stdout outlives it and keeps a private workspace, until we shut down our side of that socket.
        stdout.end();
        stdin.end();
        return ended;
    };
    child.on("exit", close);
    try {
        // kern-cell ends when its reader is gone, even in the middle of a pull or a set-up.
        const answer = await new Connection(stdout, stdin).ask(openLine(settings), call, () =>
            stdout.destroy(),
        );
        const ready = answer && readyEvent(answer, binary.file);
        if (!ready || !stdout.writable)
            throw (await close()).failed ?? new SandboxError("kern-cell ended early");
        // If Node exits, the pipes close and kern-cell clears up.
        for (const handle of [child.off("exit", close), stdin, stderr]) handle.unref();
        return { ready, close };
    } catch (error) {
        await close();
        throw error;
    }
}

exports.startCell = startCell;
