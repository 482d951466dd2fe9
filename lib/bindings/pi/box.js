// The sandbox of one pi session: its settings, its opening, and scripts in it.
import { addAbortListener } from "node:events";
import { existsSync, lstatSync, mkdirSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { forPrintf } from "./names.js";

/** @import * as api from "../node/index.js" */

// The tarball carries the binding; in a checkout it lies beside this package.
const carried = existsSync(new URL("sandbox/index.js", import.meta.url));
/** @type {typeof api} */
const { Sandbox } = createRequire(import.meta.url)(carried ? "./sandbox/index.js" : "../node/index.js");

export const WORKSPACE = "/workspace";

// The dot keeps a newline at the end of the path.
const PRELUDE = `fail() { printf '%s' "$1" >&2; exit 1; }
path=$(printf '%b.' "$1"); shift; set -- "\${path%.}" "$@"`;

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
        trackFiles: false,
        names: VARIABLES,
    };
}

/**
 * Never through a symlink: a box may have made it, and a mount would then bring in what it points to.
 * @param {string} file
 */
function isDirectory(file) {
    return lstatSync(file, { throwIfNoEntry: false })?.isDirectory() ?? false;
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
    /** @type {api.Sandbox | undefined} */
    #sandbox;
    /** @type {Promise<{sandbox: api.Sandbox, shell: "bash" | "sh"}> | undefined} */
    #opening;
    #guardsPi = false;
    #closed = false;

    /**
     * @param {string} project pi's working directory
     * @param {(status: string) => void} onStatus
     */
    constructor(project, onStatus) {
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

    /** After a failure, the next call tries again. */
    open() {
        return (this.#opening ??= this.#open().catch((error) => {
            this.#opening = undefined;
            this.#onStatus("cannot open");
            throw cannotOpen(error);
        }));
    }

    async close() {
        this.#closed = true;
        await this.#sandbox?.close();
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
        const { sandbox, shell } = await this.#ready(signal);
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
    async script(script, [file = "", ...args], options = {}) {
        const { sandbox } = await this.#ready(options.signal);
        /** @type {Buffer[]} */
        const pieces = [];
        const argv = ["sh", "-c", `${PRELUDE}\n${script}`, "sh", forPrintf(file), ...args];
        const result = await sandbox.run(argv, { ...options, onStdout: (piece) => pieces.push(piece) });
        if (result.fault) throw new Error(`[sandbox: ${result.fault.type}] ${result.fault.message}`);
        if (!result.success)
            throw new Error(result.stderr.slice(0, 2000).trim() || `Exited with ${result.exitCode}`);
        if (result.truncated) throw new Error("That is too much for this tool; ask for less, or use bash.");
        return Buffer.concat(pieces);
    }

    /** @param {AbortSignal | null | undefined} signal */
    async #ready(signal) {
        const opened = await unlessAborted(this.open(), signal);
        // "git clean" on the host removes an empty directory.
        if (this.#guardsPi) this.#makePiDirectory();
        return opened;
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
        this.#guardsPi = !writablePi;
        if (this.#guardsPi) mounts[this.#makePiDirectory()] = [`${this.workspace}/.pi`, "ro"];
        return (this.#sandbox = new Sandbox({ ...options, mounts }));
    }

    /** pi runs what it finds in .pi on the host, so a box must not be able to write there, or to make it. */
    #makePiDirectory() {
        const directory = path.join(this.#project, ".pi");
        let why = "it is a symlink or a file";
        try {
            if (!lstatSync(directory, { throwIfNoEntry: false })) mkdirSync(directory);
        } catch (error) {
            why = /** @type {Error} */ (error).message;
        }
        if (isDirectory(directory)) return directory;
        throw new Error(
            `cannot make ${directory} read-only (${why}); to do without, set KERN_PI_WRITABLE_PI=1`,
        );
    }

    async #open() {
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
