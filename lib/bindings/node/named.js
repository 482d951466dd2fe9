// Named sandboxes, through kern-ps(1) and kern-stop(1).
"use strict";

const { jsonLines } = require("./protocol.js");

/** @import {Binary} from "./binary.js" */

/** @type {(binary: Binary) => Promise<import("./index.js").SandboxInfo[]>} */
async function listNamed(binary) {
    return jsonLines(await binary.run(["ps", "--json"]))
        .filter(({ name, persist }) => name && persist)
        .map(({ name, image, age_s, processes, memory_bytes, ports }) => ({
            name,
            image,
            ageS: age_s,
            processes,
            memoryBytes: memory_bytes,
            ports: Object.fromEntries(ports.map((/** @type {any} */ { port, host }) => [port, host])),
        }));
}

/** @type {(binary: Binary, name: string) => Promise<void>} one that has ended already is no error */
async function stopNamed(binary, name) {
    // kern-stop would also end a `kern run` that has taken the name.
    const isThere = async () => (await listNamed(binary)).some((sandbox) => sandbox.name === name);
    try {
        if (await isThere()) await binary.run(["stop", "--", name]);
    } catch (error) {
        if (await isThere()) throw error;
    }
}

module.exports = { listNamed, stopNamed };
