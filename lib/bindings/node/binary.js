// Finds the kern binary and starts its applets.
"use strict";

const { spawn, spawnSync } = require("node:child_process");
const { once } = require("node:events");
const { existsSync } = require("node:fs");
const path = require("node:path");
const { SandboxError } = require("./errors.js");

const BUNDLED = path.join(__dirname, "bin", `kern-${process.arch}`);
const STDERR_KEPT = 8192;

/** @import {Socket} from "node:net" */
/** @typedef {import("node:child_process").ChildProcessByStdio<Socket, Socket, Socket>} Child */
/** @typedef {{said: string, failed: SandboxError | null}} Ending an applet's stderr, and what went wrong */

/** The binary, directory and environment of one moment, so that all of a sandbox's processes agree on them. */
class Binary {
    file = "kern";
    #env = { ...process.env };
    #cwd = process.cwd();

    constructor() {
        if (process.platform !== "linux") {
            const remedy = process.platform === "win32" ? "WSL2" : "a Linux virtual machine";
            throw new SandboxError(
                `kern needs Linux, and this is ${process.platform}; run Node in ${remedy}`,
            );
        }
        if (this.#env.KERN_BIN) {
            this.file = this.#env.KERN_BIN;
        } else if (existsSync(BUNDLED)) {
            this.file = BUNDLED;
            this.#env.KERN_PREFER_INSTALLED = "1";
        }
    }

    /** @param {string[]} args */
    async start(args) {
        let child;
        try {
            // Detached, so that the terminal's Ctrl-C reaches only Node. An applet ends with its pipes.
            child = /** @type {Child} */ (spawn(this.file, args, { ...this.#options, detached: true }));
            if (child.pid === undefined) await once(child, "spawn");
        } catch (error) {
            throw this.#notStarted(error);
        }
        let stderr = "";
        child.stderr.setEncoding("utf8").on("data", (text) => (stderr = (stderr + text).slice(-STDERR_KEPT)));
        // A broken pipe means that the applet has ended, and its exit says why.
        child.stdin.on("error", () => {});
        child.stdout.on("error", () => {});
        const ended = once(child, "close").then(([status, signal]) =>
            ending(args, { status, signal, stderr }),
        );
        /** Shuts down our side of its stdin and stdout, which are sockets. Its output is still read. */
        const close = () => {
            for (const handle of [child, child.stdin.end(), child.stdout.end(), child.stderr]) handle.ref();
            return ended;
        };
        return { child, ended, close };
    }

    /** @param {string[]} args of an applet that reads nothing. Resolves to its output. */
    async run(args) {
        const { child, close } = await this.start(args);
        /** @type {Buffer[]} */
        const chunks = [];
        child.stdout.on("data", (chunk) => chunks.push(chunk));
        const { failed } = await close();
        if (failed) throw failed;
        return Buffer.concat(chunks);
    }

    /** @type {(args: string[], input?: string) => Ending & {stdout: string}} */
    runSync(args, input) {
        const done = spawnSync(this.file, args, { ...this.#options, input, encoding: "utf8" });
        if (done.error && !done.pid) throw this.#notStarted(done.error);
        return { stdout: done.stdout, ...ending(args, done) };
    }

    get #options() {
        // The name tells the binary that the applet's comes next, whatever its file is called.
        return { argv0: "kern", cwd: existsSync(this.#cwd) ? this.#cwd : "/", env: this.#env, maxBuffer: Infinity };
    }

    /** @param {unknown} cause */
    #notStarted(cause) {
        const { code, message } = /** @type {NodeJS.ErrnoException} */ (cause);
        let why = message;
        if (code === "ENOENT" && this.#env.KERN_BIN) {
            why = `KERN_BIN names ${this.file}, which does not exist`;
        } else if (code === "ENOENT") {
            why = `this package has no binary for ${process.arch} and none is on PATH; install kern, or set KERN_BIN`;
        }
        return new SandboxError(`cannot start kern: ${why}`, { cause });
    }
}

/** @type {(args: string[], how: {status: number | null, signal: string | null, stderr: string}) => Ending} */
function ending([applet], { status, signal, stderr }) {
    const said = stderr.trim().replace(/^kern-\w+: /, "");
    const how = signal ? `was ended by ${signal}` : `exited with ${status}`;
    const message = said && !signal ? said : `kern-${applet} ${how}${said && `: ${said}`}`;
    return { said, failed: status === 0 ? null : (fileError(said) ?? new SandboxError(message)) };
}

/** @param {string} said whose last line is JSON after a failure under --json-errors */
function fileError(said) {
    try {
        const { message, errno, code } = JSON.parse(said.slice(said.lastIndexOf("\n") + 1));
        return message ? new SandboxError(message, { errno, code }) : null;
    } catch {
        return null;
    }
}

exports.Binary = Binary;
