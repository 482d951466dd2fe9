// The line on a terminal that shows how far a batch has come.
"use strict";

const REDRAW_MS = 200;

class Progress {
    #done = 0;
    #failed = 0;
    #began = performance.now();
    #ofTotal;
    #timer;

    /** @param {number | undefined} total */
    constructor(total) {
        this.#ofTotal = total === undefined ? "" : ` of ${total}`;
        this.#timer = setInterval(() => this.#draw(""), REDRAW_MS).unref();
        this.#draw("");
    }

    /** @param {boolean} success */
    count(success) {
        this.#done++;
        if (!success) this.#failed++;
    }

    end() {
        clearInterval(this.#timer);
        this.#draw("\n");
    }

    /** @param {string} end */
    #draw(end) {
        const rate = this.#done && (1000 * this.#done) / (performance.now() - this.#began);
        const line = `${this.#done}${this.#ofTotal} done, ${this.#failed} failed, ${rate.toFixed(1)} jobs/s`;
        process.stderr.write(`\r${line}\x1b[K${end}`);
    }
}

exports.Progress = Progress;
