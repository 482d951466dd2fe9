// pi runs what it finds in .pi on the host, so a box must not be able to write there, or to make it.
import { closeSync, constants, fstatSync, lstatSync, mkdirSync, openSync, readdirSync, watch } from "node:fs";
import path from "node:path";

/**
 * Never through a symlink: a box may have made it, and a mount would then bring in what it points to.
 * @param {string} file
 */
export function isDirectory(file) {
    return lstatSync(file, { throwIfNoEntry: false })?.isDirectory() ?? false;
}

/** A box loses its read-only mount when the host removes the directory, as `git clean` does to an empty one. */
export class PiGuard {
    /** Held open, so that a new directory cannot get the same inode number. */
    #fd;
    /** @type {import("node:fs").FSWatcher | undefined} */
    #watcher;

    /**
     * @param {string} project
     * @param {() => void} onChange called when `holds` may have changed
     */
    constructor(project, onChange) {
        this.directory = path.join(project, ".pi");
        try {
            this.#watcher = watch(project, { persistent: false }, (_, name) => name === ".pi" && onChange());
            this.#watcher.on("error", onChange);
            if (!lstatSync(this.directory, { throwIfNoEntry: false })) mkdirSync(this.directory);
            if (!isDirectory(this.directory)) throw new Error("it is a symlink or a file");
            this.#fd = openSync(this.directory, constants.O_DIRECTORY | constants.O_NOFOLLOW);
        } catch (cause) {
            this.#watcher?.close();
            const why = /** @type {Error} */ (cause).message;
            const remedy = "to do without, set KERN_PI_WRITABLE_PI=1";
            throw new Error(`cannot make ${this.directory} read-only (${why}); ${remedy}`, { cause });
        }
    }

    get holds() {
        const [held, found] = [fstatSync(this.#fd), lstatSync(this.directory, { throwIfNoEntry: false })];
        return held.ino === found?.ino && held.dev === found.dev;
    }

    /** Call it once the box is gone. Returns whether .pi now has something that the box could have put there. */
    release() {
        const isReplaced = !this.holds && lstatSync(this.directory, { throwIfNoEntry: false }) !== undefined;
        this.#watcher?.close();
        closeSync(this.#fd);
        try {
            return isReplaced && (!isDirectory(this.directory) || readdirSync(this.directory).length > 0);
        } catch {
            return true;
        }
    }
}
