// The sandbox of one pi session: its settings, its opening, and scripts in it.
import { addAbortListener } from "node:events";
import { existsSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { PiGuard, isDirectory } from "./guard.js";
import { forPrintf } from "./names.js";

/** @import * as api from "../node/index.js" */
/** @typedef {{sandbox: api.Sandbox, shell: "bash" | "sh"}} Opened */

// The tarball carries the binding; in a checkout it lies beside this package.
const carried = existsSync(new URL("sandbox/index.js", import.meta.url));
/** @type {typeof api} */
const { Sandbox } = createRequire(import.meta.url)(carried ? "./sandbox/index.js" : "../node/index.js");

export const WORKSPACE = "/workspace";

// The dot keeps a newline at the end of the path.
const PRELUDE = `fail() { printf '%s' "$1" >&2; exit 1; }
path=$(printf '%b.' "$1"); shift; set -- "\${path%.}" "$@"`;

const RESTARTED = "The sandbox was restarted, as .pi was removed on the host. Its processes and /tmp are gone; try again.";

const NEEDS_NAMESPACES =
    "kern-pi keeps one box for the whole session, which needs namespaces, and KERN_ISOLATION=landlock has none; " +
    "run pi without it, where `kern doctor` passes";

const VARIABLES = {
    image: "KERN_PI_IMAGE",
    setup: "KERN_PI_SETUP",
    project: "KERN_PI_PROJECT",
    draft: "KERN_PI_DRAFT",
    egressAllow: "KERN_PI_EGRESS",
    memoryMb: "KERN_PI_MEMORY_MB",
    pids: "KERN_PI_PIDS",
    diskMb: "KERN_PI_DISK_MB",
    timeoutS: "KERN_PI_TIMEOUT",
};

/**
 * What is no number goes on as it is, for kern-cell to refuse by name.
 * @param {string} variable
 * @param {number} [otherwise]
 * @returns {any}
 */
function numberFrom(variable, otherwise) {
    const text = process.env[variable]?.trim();
    if (!text) return otherwise;
    if (text === "none") return null;
    return /^\d+(\.\d+)?$/.test(text) ? Number(text) : text;
}

/** @param {string} variable */
function isOn(variable) {
    const text = process.env[variable] || "0";
    if (text !== "0" && text !== "1") throw new Error(`${variable} must be 0 or 1`);
    return text === "1";
}

/** @returns {api.SandboxOptions} */
function settings() {
    if (process.env.KERN_ISOLATION === "landlock") throw new Error(NEEDS_NAMESPACES);
    const hosts = process.env[VARIABLES.egressAllow]?.split(/[\s,]+/).filter(Boolean);
    return {
        image: process.env[VARIABLES.image] || undefined,
        setup: process.env[VARIABLES.setup] || undefined,
        egressAllow: hosts?.length ? hosts : undefined,
        memoryMb: numberFrom(VARIABLES.memoryMb, 2048),
        pids: numberFrom(VARIABLES.pids, 512),
        diskMb: numberFrom(VARIABLES.diskMb),
        timeoutS: numberFrom(VARIABLES.timeoutS, 120),
        draft: isOn(VARIABLES.draft),
        persist: true,
        trackFiles: false,
        names: VARIABLES,
    };
}

/**
 * @param {string} file absolute and normalised
 * @param {string} directory
 */
export function isWithin(file, directory) {
    return file === directory || file.startsWith(`${directory}/`);
}

/** @type {<T>(promise: Promise<T>, signal: AbortSignal | null | undefined) => Promise<T>} */
function unlessAborted(promise, signal) {
    return new Promise((resolve, reject) => {
        const listener = signal && addAbortListener(signal, () => reject(signal.reason));
        promise.then(resolve, reject).finally(() => listener?.[Symbol.dispose]());
    });
}

export class Box {
    #project;
    #onStatus;
    #onWarning;
    /** @type {api.Sandbox | undefined} */
    #sandbox;
    /** @type {Promise<Opened> | undefined} */
    #opening;
    /** @type {PiGuard | undefined} */
    #guard;
    #restart = new AbortController();
    /** @type {Promise<unknown>} ends when every earlier sandbox is gone */
    #retired = Promise.resolve();
    #closed = false;

    /**
     * @param {string} project pi's working directory
     * @param {(status: string) => void} onStatus
     * @param {(warning: string) => void} onWarning
     */
    constructor(project, onStatus, onWarning) {
        this.#onWarning = onWarning;
        this.#project = project;
        this.#onStatus = (/** @type {string} */ status) => this.#closed || onStatus(status);
    }

    /** Where the box has the project. */
    get workspace() {
        return process.env[VARIABLES.project] === "1" ? realpathSync(this.#project) : WORKSPACE;
    }

    /** For the model. It does not wait for the image. */
    describe() {
        try {
            return this.#configured().description;
        } catch (error) {
            return cannotOpen(error).message;
        }
    }

    /** @returns {Promise<Opened>} After a failure, the next call tries again. */
    open() {
        if (this.#opening) return this.#opening;
        /** @type {Promise<Opened>} */
        const opening = this.#open().catch((error) => {
            if (this.#opening !== opening && !this.#closed) return this.open();
            this.#opening = undefined;
            this.#onStatus("cannot open");
            throw cannotOpen(error);
        });
        return (this.#opening = opening);
    }

    async close() {
        this.#closed = true;
        await this.#retire();
    }

    /**
     * Where a host path into the project lies in the box, as users and pi's own prompt write such paths.
     * @param {string} file absolute and normalised
     */
    locate(file) {
        if (isWithin(file, this.workspace) || !isWithin(file, this.#project)) return file;
        return path.join(this.workspace, path.relative(this.#project, file));
    }

    /**
     * Runs a command line in bash, or in sh if the image has no bash. Its two streams are one, in their order.
     * @param {string} command
     * @param {"pi" | "status"} style of the result's text
     * @param {{onData: api.OutputCallback, signal?: AbortSignal, timeout?: number}} options
     */
    async command(command, style, { onData, signal, timeout }) {
        const { sandbox, shell } = await this.ready(signal);
        const options = { onStdout: onData, onStderr: onData, signal, timeoutS: timeout, text: { style } };
        return sandbox.runCode(`exec 2>&1; ${command}`, { ...options, language: shell });
    }

    /**
     * Runs one of this package's sh scripts, which need no more than busybox has. Resolves to its output, and
     * rejects with its stderr.
     * @param {string} script
     * @param {string[]} args the first is a path, as the tools spell it
     * @param {Pick<api.RunOptions, "signal" | "stdin">} [options]
     */
    async script(script, [file, ...args], options = {}) {
        const { sandbox } = await this.ready(options.signal);
        const argv = ["sh", "-c", `${PRELUDE}\n${script}`, "sh", forPrintf(file), ...args];
        const result = await sandbox.run(argv, options);
        if (result.fault) throw new Error(`[sandbox: ${result.fault.type}] ${result.fault.message}`);
        if (!result.success)
            throw new Error(result.stderr.slice(0, 2000).trim() || `Exited with ${result.exitCode}`);
        if (result.truncated) throw new Error("That is too much for this tool; ask for less, or use bash.");
        return result.stdoutBytes;
    }

    /** @param {AbortSignal | null | undefined} [signal] */
    async ready(signal) {
        this.#checkGuard();
        return unlessAborted(this.open(), signal);
    }

    #checkGuard() {
        if (this.#guard && !this.#guard.holds) this.#retire();
    }

    /** Closes the sandbox, so that the next call opens another. */
    #retire() {
        const [sandbox, guard] = [this.#sandbox, this.#guard];
        this.#sandbox = this.#guard = this.#opening = undefined;
        if (!this.#closed) this.#restart.abort(new Error(RESTARTED));
        this.#restart = new AbortController();
        const closing = Promise.resolve(sandbox?.close()).finally(() => {
            const warning = "was replaced while the sandbox ran, which could then write it; look at it before pi loads it";
            if (guard?.release()) this.#onWarning(`${guard.directory} ${warning}`);
        });
        return (this.#retired = Promise.allSettled([this.#retired, closing]));
    }

    #configured() {
        if (this.#closed) throw new Error("the session has ended");
        if (this.#sandbox) return this.#sandbox;
        const folder = isOn(VARIABLES.project) ? "project" : "workspace";
        const options = { ...settings(), [folder]: this.#project, onProgress: this.#onStatus };
        const [writableGit, writablePi] = [isOn("KERN_PI_WRITABLE_GIT"), isOn("KERN_PI_WRITABLE_PI")];
        // Throws if kern refuses the directory, before anything is made in it.
        new Sandbox(options);

        /** @type {Record<string, string | [string, "ro"]>} */
        const mounts = {};
        const git = path.join(this.#project, ".git");
        if (writableGit && !options.draft && isDirectory(git)) mounts[git] = `${this.workspace}/.git`;
        if (!writablePi) this.#guard ??= new PiGuard(this.#project, () => this.#checkGuard());
        if (this.#guard) mounts[this.#guard.directory] = [`${this.workspace}/.pi`, "ro"];
        return (this.#sandbox = new Sandbox({ ...options, mounts, signal: this.#restart.signal }));
    }

    async #open() {
        await this.#retired;
        const sandbox = await this.#configured().open();
        const probe = await sandbox.run(["sh", "-c", "command -v bash"]);
        if (probe.fault) throw new Error(probe.fault.message);
        this.#onStatus(sandbox.image);
        /** @type {"bash" | "sh"} */
        const shell = probe.success ? "bash" : "sh";
        return { sandbox, shell };
    }
}

/** @param {unknown} cause */
function cannotOpen(cause) {
    const why = /** @type {Error} */ (cause).message;
    return new Error(`The kern sandbox cannot open, so no tool can run until the user sees to this: ${why}`, {
        cause,
    });
}
