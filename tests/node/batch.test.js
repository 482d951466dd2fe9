// runMany. What kern-cell does with `collect` is tested from Python.
"use strict";

const assert = require("node:assert/strict");
const { spawnSync } = require("node:child_process");
const { randomBytes, randomInt } = require("node:crypto");
const fs = require("node:fs");
const { Readable } = require("node:stream");
const { test } = require("node:test");
const v8 = require("node:v8");
const vm = require("node:vm");
const { AHEAD } = require("../../lib/bindings/node/batch.js");
const { kern, HOST, SH, scratch, cells, eventually } = require("./support.js");

const MARK = `90.${randomInt(2 ** 47)}`;
const SLEEP = { argv: ["sleep", MARK] };

const outcome = (result) => result.fault?.type ?? result.stdout;
const sleepers = () => Number(spawnSync("pgrep", ["-cfx", `sleep ${MARK}`], { encoding: "utf8" }).stdout);

async function all(jobs, options) {
    const results = [];
    for await (const result of kern.runMany(jobs, { ...HOST, ...options })) results.push(result);
    assert.deepEqual(cells(), []);
    return results;
}

function* endless(first, job) {
    yield first;
    for (let n = 0; ; n++) yield job(n);
}

test("results come in order, and no job stops or sees another", async () => {
    class Problem {
        code = "print(input())";
        stdin = Readable.from(["object"]);
        label = "ignored";
    }
    const jobs = [
        [{ code: "while True: pass", timeoutS: 0.2 }, "timeout"],
        ["open('left', 'w').close(); print(1)", "1\n"],
        [{ code: "bytearray(200 << 20)", memoryMb: 48 }, "oom"],
        [{ argv: ["cat", "d/a", "-"], files: { "d/a": Buffer.from("file ") }, stdin: "input" }, "file input"],
        [{ code: "ls; echo $A $B", ...SH, env: { B: "own" }, timeoutS: null }, "shared own\n"],
        [new Problem(), "object\n"],
        [{ argv: ["no-such-program"] }, "exec_failed"],
        ...[60, 61, 62, 63, 64].map((memoryMb) => [{ argv: ["echo", "capped"], memoryMb }, "capped\n"]),
    ];
    const results = await all(jobs.map(([job]) => job), { env: { A: "shared" } });
    assert.deepEqual(results.map(outcome), jobs.map(([, expected]) => expected));
    assert.equal(results[1].started, "forked");
    assert.deepEqual(await all([]), []);
});

test("a malformed job gets a fault that says why, and its id", async () => {
    const jobs = [
        [{}, /either code or argv/],
        [{ code: "1", argv: ["true"] }, /either code or argv/],
        [{ code: "1", timeout: 1 }, /did you mean timeoutS/],
        [{ code: "1", memoryMb: -1 }, /memoryMb/],
        [{ code: "1", memoryMb: NaN }, /memoryMb/],
        [{ code: "1", stdin: 1 }, /stdin must be/],
        [{ code: "1", files: ["a"] }, /files must map/],
        [{ code: "1", files: { a: 1 } }, /must be a string/],
        [{ code: "1", files: { "../a": "" } }, /\.\.\/a/],
        [{ code: "1", collect: "a" }, /collect must be a list/],
    ];
    const results = await all([...jobs.map(([job, why]) => ({ ...job, id: why })), null, { id: 0, code: "1" }]);
    jobs.forEach(([, why], index) => {
        const { id, fault, exitCode } = results[index];
        assert.equal(id, why);
        assert.deepEqual([fault.type, exitCode], ["startup_failed", 1]);
        assert.match(fault.message, why);
    });
    assert.equal(results[3].fault.setting, "memoryMb");
    assert.deepEqual(results.slice(-2).map((each) => [each.id, outcome(each)]), [[null, "startup_failed"], [0, ""]]);
});

test("an early exit is told from a pass", async () => {
    const results = await all(["x = 1", "x = 2", "import sys; sys.exit(0)"].map((code) => `${code}\nassert x == 1`));
    assert.deepEqual(results.map(({ success, completed }) => [success, completed]), [[true, true], [false, false], [true, false]]);
});

test("collected files are Buffers, by the paths that were given", async () => {
    const data = randomBytes(200_000);
    const code = "cp in copy; : >__proto__; mkfifo fifo";
    const [result] = await all([{ code, ...SH, files: { in: data }, collect: ["./copy", "__proto__", "fifo", "no"] }]);
    assert.deepEqual(Object.entries(result.collected), [["./copy", data], ["__proto__", Buffer.alloc(0)]]);
    assert.match(result.notes.join(), /fifo was not collected/);
});

test("what would fail every job is thrown", async () => {
    for (const [why, jobs, options] of [
        [/put a single one in an array/, "print(1)", {}],
        [/put a single one in an array/, { code: "1" }, {}],
        [/workers/, [], { workers: 0 }],
        [/private workspace/, [], { workspace: scratch() }],
        [/takes no persist/, [], { persist: true }],
        [/memoryMb/, [], { memoryMb: 0 }],
        [/args/, [], { args: "--quiet" }],
    ])
        await assert.rejects(all(jobs, options), (error) => error instanceof kern.SandboxError && why.test(error.message));
});

test("the next job may depend on the last result, and results ahead of a failure of the input are delivered", async () => {
    const seen = [];
    async function* countdown() {
        for (const number of [2, 1, 0]) {
            yield `print(${number})`;
            if (number) await eventually(() => seen.includes(number));
        }
        throw new RangeError("no more");
    }
    await assert.rejects(async () => {
        for await (const { stdout } of kern.runMany(countdown(), { ...HOST, workers: 4 })) seen.push(Number(stdout));
    }, RangeError);
    assert.deepEqual(seen, [2, 1, 0]);
});

test("later jobs pass a slow one, but an endless input is read only so far", async () => {
    const usual = { ...AHEAD };
    const slow = { code: "until [ $(ls /s | wc -l) -ge 6 ]; do sleep 0.02; done; sleep 0.5", ...SH };
    for (const [bound, where] of [[{ jobs: 6 }, ""], [{ bytes: 6000 }, ""], [{ bytes: 6000 }, ">out"]]) {
        Object.assign(AHEAD, bound);
        let taken = 0;
        const quick = () => ({ code: `touch /s/${taken++}; printf %1000s ${where}`, ...SH, collect: ["out"] });
        const options = { ...HOST, workers: 2, mounts: { [scratch()]: "/s" }, trackFiles: false };
        for await (const result of kern.runMany(endless(slow, quick), options)) {
            assert.deepEqual([result.success, taken], [true, 6]);
            break;
        }
        Object.assign(AHEAD, usual);
    }
});

test("workers run at once, and leaving the loop ends them and the input", async () => {
    const jobs = endless("1", (n) => (n ? SLEEP : { ...SLEEP, files: { a: "" } }));
    for await (const result of kern.runMany(jobs, { ...HOST, workers: 3 })) {
        assert.ok(result.success);
        await eventually(() => sleepers() === 3);
        break;
    }
    assert.deepEqual([sleepers(), cells(), jobs.next().done], [0, [], true]);
    assert.deepEqual(fs.readdirSync(process.env.TMPDIR).filter((name) => name.startsWith("kern")).flatMap(
        (name) => fs.readdirSync(`${process.env.TMPDIR}/${name}`)), []);
});

test("an abort ends the jobs whether or not a result is awaited, and its reason is thrown", async () => {
    async function* stuck() {
        yield* ["1", SLEEP];
        await new Promise(() => {});
    }
    for (const isAwaited of [true, false]) {
        const [controller, reason] = [new AbortController(), new Error("enough")];
        const results = kern.runMany(stuck(), { ...HOST, workers: 3, signal: controller.signal });
        await results.next();
        const next = isAwaited && results.next().catch((error) => error);
        await eventually(() => sleepers() === 1);
        controller.abort(reason);
        if (!isAwaited) await eventually(() => !cells().length);
        assert.equal(await (next || results.next().catch((error) => error)), reason);
        assert.deepEqual([sleepers(), cells()], [0, []]);
    }
    await assert.rejects(all(["1"], { signal: AbortSignal.abort() }), { name: "AbortError" });
});

test("an iterator that is dropped ends its jobs", async () => {
    v8.setFlagsFromString("--expose-gc");
    const collectGarbage = vm.runInNewContext("gc");
    await (async () => kern.runMany(["1", SLEEP], HOST).next())();
    await eventually(() => (collectGarbage(), !cells().length));
    assert.equal(sleepers(), 0);
});

test("progress is one line that updates itself on a terminal, and nothing elsewhere", () => {
    const jobs = JSON.stringify(["1", "1 / 0", "import time; time.sleep(1)"]);
    const node = (source, progress) => [process.execPath, "-e", `(async () => {
        const { runMany } = require(${JSON.stringify(require.resolve("../../lib/bindings/node"))});
        for await (const _ of runMany(${source}, { image: "host", progress: ${progress} }));
    })()`];
    const run = ([program, ...args]) => {
        const { status, stdout, stderr } = spawnSync(program, args, { encoding: "utf8" });
        assert.equal(status, 0, stderr);
        return stdout + stderr;
    };
    const onTerminal = (argv) => run(["python3", "-c", "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) > 0)", ...argv]);
    for (const [source, last] of [[jobs, /^3 of 3 done, 1 failed/], [`${jobs}.values()`, /^3 done, 1 failed/]]) {
        const [before, ...lines] = onTerminal(node(source, true)).replaceAll("\x1b[K", "").split("\r");
        assert.deepEqual([before, lines.pop(), lines.length > 2], ["", "\n", true]);
        for (const line of lines) assert.match(line, /^\d( of 3)? done, \d failed, [\d.]+ jobs\/s$/);
        assert.match(lines.at(-1), last);
    }
    assert.equal(onTerminal(node(jobs, false)) + run(node(jobs, true)), "");
});
