// For the *.test.js files. What a cell does is in tests/cases; these are about what only the Node package has.
"use strict";

const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const kern = require("../../lib/bindings/node");
// What one-shot calls share would stay for a few seconds, among the next test's processes.
const { closeAll: closeShared } = require("../../lib/bindings/node/shelf.js");

const HOST = { image: "host", timeoutS: 120 };
const SH = { language: "sh" };

function scratch() {
    return fs.mkdtempSync(path.join(os.tmpdir(), "node-"));
}

/** The pids of this process's own kern-cell processes, oldest first. */
function cells() {
    const found = spawnSync("pgrep", ["-P", `${process.pid}`, "^kern"], { encoding: "utf8" });
    return found.stdout.split("\n").filter(Boolean).map(Number);
}

/** The sockets that this process has open, by inode. */
function sockets() {
    const links = fs.readdirSync("/proc/self/fd").map((fd) => `/proc/self/fd/${fd}`);
    const targets = links.filter((link) => fs.existsSync(link)).map((link) => fs.readlinkSync(link));
    return targets.filter((target) => target.startsWith("socket:"));
}

async function eventually(condition) {
    for (let tries = 0; tries < 3000; tries++) {
        if (await condition()) return;
        await sleep(10);
    }
    throw new Error(`never came true: ${condition}`);
}

/** Calls `start` with an onStdout, and resolves to {call} once that has been called. */
function underWay(start) {
    return new Promise((resolve, reject) => {
        const call = start(() => resolve({ call }));
        call.then((result) => reject(new Error(`it ended first: ${JSON.stringify(result)}`)), reject);
    });
}

/** Resolves to the warnings that `action` caused. */
async function warningsOf(action) {
    const warnings = [];
    const listener = (warning) => warnings.push(warning.message);
    process.on("warning", listener);
    try {
        await action();
        await sleep(0);
    } finally {
        process.off("warning", listener);
    }
    return warnings;
}

/** Runs a synchronous `action` with other variables; undefined removes one. */
function withEnv(variables, action) {
    const saved = process.env;
    process.env = Object.fromEntries(Object.entries({ ...saved, ...variables }).filter(([, value]) => value));
    try {
        return action();
    } finally {
        process.env = saved;
    }
}

module.exports = { kern, closeShared, HOST, SH, scratch, cells, sockets, eventually, underWay, warningsOf, withEnv };
