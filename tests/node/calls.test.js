"use strict";

const assert = require("node:assert/strict");
const { spawnSync } = require("node:child_process");
const { getEventListeners } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const { beforeEach, test } = require("node:test");
const {
    kern,
    closeShared,
    HOST,
    SH,
    scratch,
    cells,
    sockets,
    eventually,
    underWay,
    warningsOf,
    withEnv,
} = require("./support.js");

beforeEach(closeShared);

const { Sandbox, withSandbox } = kern;
const HANG = "echo started; exec sleep 100";

test("the one-shot call gives an ExecutionResult, with null for what is absent", async () => {
    const code = `
class Rich:
    def __repr__(self): return "rich"
    def _repr_png_(self): return b"\\x89PNG"
    def _repr_json_(self): return {"a": 1}
print(sum(range(100)), input())
Rich()`;
    const result = await kern.runCode(code, { ...HOST, stdin: "fed" });
    assert.ok(result instanceof kern.ExecutionResult && Number.isInteger(result.durationMs));
    assert.deepEqual(
        [result.stdout, result.success, result.fault, result.error],
        ["4950 fed\n", true, null, null],
    );
    const [rich] = result.results;
    assert.ok(rich instanceof kern.Result);
    assert.deepEqual(
        [rich.text, rich.html, rich.markdown, rich.svg, rich.jpeg],
        ["rich", null, null, null, null],
    );
    assert.deepEqual([rich.png, JSON.parse(rich.json)], [Buffer.from("\x89PNG", "latin1"), { a: 1 }]);
    assert.deepEqual(rich.formats().sort(), ["application/json", "image/png", "text/plain"]);
    assert.equal((await kern.runCode("exit 3", { ...HOST, ...SH })).success, false);
});

test("one-shot calls with equal settings share a template and never a workspace, and leave when idle", async () => {
    const code = "import os; print(os.listdir(), os.getenv('A')); open('left', 'w').close()";
    const signal = AbortSignal.timeout(120_000);
    for (const A of ["1", "1", "2", "1"]) {
        const result = await kern.runCode(code, { ...HOST, env: { A }, signal });
        assert.deepEqual([result.stdout, result.started, result.files.length], [`[] ${A}\n`, "forked", 1]);
    }
    assert.ok([1, 2].includes(cells().length));
    assert.equal((await kern.runCode("1", { ...HOST, warm: false })).started, "cold");
    await eventually(() => !cells().length);
});

test("bytes go in and come out as they are, and text for a model comes on request", async () => {
    await withSandbox(HOST, async (sandbox) => {
        const bytes = Buffer.from(Array.from({ length: 300_000 }, (_, index) => index % 251));
        const view = new Uint8Array(bytes).subarray(7);
        const pieces = [];
        await sandbox.run(["cat"], { stdin: view, onStdout: (piece) => pieces.push(piece) });
        assert.ok(Buffer.concat(pieces).equals(view));
        await sandbox.writeFile("-dir/bytes", view);
        assert.ok((await sandbox.readFile("-dir/bytes")).equals(view));
        assert.deepEqual(await sandbox.listFiles(), [
            { path: "-dir/bytes", size: view.length, change: "created" },
        ]);

        const text = `\ufeff${"é€😀\u2028".repeat(50_000)}`;
        assert.ok((await sandbox.run(["cat"], { stdin: text })).stdout === text);
        const told = await sandbox.runCode("echo hi; exit 4", { ...SH, text: { style: "mcp" } });
        assert.equal(told.text, "hi\n[exit 4]");
    });
});

test("callbacks hear output while the code runs, a call's replace the sandbox's, and a throw only warns", async () => {
    const heard = [];
    const hear = (who) => (piece) => heard.push(`${who} ${piece}`);
    await withSandbox({ ...HOST, onStdout: hear("sandbox"), onStderr: hear("errors") }, async (sandbox) => {
        await sandbox.runCode("printf a", SH);
        await sandbox.runCode("printf b >&2", { ...SH, onStdout: hear("call") });
        await sandbox.runCode("printf c", { ...SH, onStdout: hear("call") });
        assert.deepEqual(heard, ["sandbox a", "errors b", "call c"]);

        const warnings = await warningsOf(async () => {
            const result = await sandbox.runCode(
                "echo x; until [ -e go ]; do sleep 0.02; done; echo y; echo z >&2",
                {
                    ...SH,
                    onStdout() {
                        fs.writeFileSync(`${sandbox.workspace}/go`, "");
                        throw new Error("thrown");
                    },
                    onStderr: () => Promise.reject(new Error("rejected")),
                },
            );
            assert.deepEqual([result.stdout, result.stderr, result.success], ["x\ny\n", "z\n", true]);
        });
        assert.deepEqual(warnings.map((warning) => warning.split("\n")[0]).sort(), [
            "onStderr threw Error: rejected",
            "onStdout threw Error: thrown",
        ]);
    });
});

test("calls overlap on one workspace, through one kern-cell, and their connections are used again", async () => {
    await withSandbox(HOST, async (sandbox) => {
        const meet = (mine, other) =>
            sandbox.runCode(`touch ${mine}; until [ -e ${other} ]; do sleep 0.02; done; echo ${mine}`, SH);
        const met = await Promise.all([meet("a", "b"), meet("b", "a")]);
        assert.deepEqual(
            met.map(({ stdout }) => stdout),
            ["a\n", "b\n"],
        );
        const before = sockets();
        await Promise.all([meet("a", "b"), meet("b", "a")]);
        assert.deepEqual([sockets(), cells().length], [before, 1]);
    });
});

test("concurrency bounds the calls that run at once, and one that waits can be aborted", async () => {
    await withSandbox({ ...HOST, concurrency: 1 }, async (sandbox) => {
        const alone = () => sandbox.runCode("mkdir only && sleep 0.1 && rmdir only", SH);
        for (const { stderr, success } of await Promise.all([alone(), alone(), alone()]))
            assert.deepEqual([stderr, success], ["", true]);

        const code = "echo; until [ -e go ]; do sleep 0.02; done";
        const { call } = await underWay((onStdout) => sandbox.runCode(code, { ...SH, onStdout }));
        const waiting = sandbox.run(["touch", "ran"], { signal: AbortSignal.timeout(100) });
        await assert.rejects(waiting, { name: "TimeoutError" });
        await sandbox.writeFile("go", "");
        assert.equal((await call).success, true);
        assert.equal(fs.existsSync(`${sandbox.workspace}/ran`), false);
    });
});

test("a callback that never settles delays neither its own call nor another", async () => {
    await withSandbox(HOST, async (sandbox) => {
        const onStdout = () => new Promise(() => {});
        const code = "seq 100000; until [ -e go ]; do sleep 0.02; done";
        const slow = sandbox.runCode(code, { ...SH, onStdout });
        assert.equal((await sandbox.run(["touch", "go"])).success, true);
        assert.match((await slow).stdout, /\n100000\n$/);
    });
});

test("a fault names its setting, and no text of a message is changed", async () => {
    await withSandbox(HOST, async (sandbox) => {
        const { fault } = await sandbox.run(["sleep", "100"], { timeoutS: 0.1 });
        assert.deepEqual([fault.type, fault.setting], ["timeout", "timeoutS"]);
        assert.match(fault.message, /timeoutS/);
        const missing = (await sandbox.run(["--memory"])).fault;
        assert.deepEqual([missing.type, missing.setting], ["exec_failed", null]);
        assert.match(missing.message, /cannot run --memory/);
    });
    await assert.rejects(kern.runCode("1", { ...HOST, setup: "echo pip --timeout 60 memory_mb; exit 1" }), {
        name: "SandboxError",
        message: /\npip --timeout 60 memory_mb/,
    });
});

test("open and close are idempotent, a closed sandbox refuses calls, and it can be opened again", async () => {
    const sandbox = new Sandbox(HOST);
    await assert.rejects(sandbox.runCode("1"), /not open/);
    assert.throws(() => sandbox.snapshot("x.tar.gz"), /not open/);
    await sandbox.close();
    assert.deepEqual(await Promise.all([sandbox.open(), sandbox.open()]), [sandbox, sandbox]);
    assert.equal(cells().length, 1);
    const { workspace } = sandbox;
    const written = sandbox.writeFile("a", "late");
    sandbox.close();
    await sandbox.close();
    assert.deepEqual([fs.existsSync(workspace), sandbox.workspace, cells()], [false, null, []]);
    await written;
    await assert.rejects(sandbox.readFile("a"), /not open/);

    await sandbox.open();
    assert.deepEqual(await sandbox.listFiles(), []);
    await sandbox[Symbol.asyncDispose]();
    await assert.rejects(
        withSandbox(HOST, () => assert.fail("mine")),
        /mine/,
    );
    assert.deepEqual(cells(), []);
});

test("close ends running calls and kernels, and refuses the cells that wait", async () => {
    const sandbox = await new Sandbox(HOST).open();
    const kernel = await sandbox.kernel();
    const running = await Promise.all([
        underWay((onStdout) => sandbox.runCode(HANG, { ...SH, onStdout })),
        underWay((onStdout) => sandbox.runCode(HANG, { ...SH, onStdout })),
        underWay((onStdout) => kernel.runCode("import time; print(1); time.sleep(100)", { onStdout })),
    ]);
    const waiting = assert.rejects(kernel.runCode("1"), /ended by close/);
    const ended = running.map(({ call }) => assert.rejects(call, /ended by close/));
    const { workspace } = sandbox;
    await sandbox.close();
    assert.deepEqual([fs.existsSync(workspace), cells()], [false, []]);
    await Promise.all([...ended, waiting]);
    await assert.rejects(kernel.runCode("1"), /the kernel is closed/);
});

test("a signal ends the box and rejects with its reason, and the sandbox goes on", async () => {
    await withSandbox(HOST, async (sandbox) => {
        const controller = new AbortController();
        const { signal } = controller;
        const code = "exec flock lock sh -c 'echo started; exec sleep 100'";
        const { call } = await underWay((onStdout) => sandbox.runCode(code, { ...SH, onStdout, signal }));
        controller.abort(new RangeError("enough"));
        await assert.rejects(call, RangeError);
        assert.equal((await sandbox.run(["flock", "--nonblock", "lock", "true"])).exitCode, 0);

        await assert.rejects(sandbox.run(["touch", "ran"], { signal: AbortSignal.abort() }), {
            name: "AbortError",
        });
        assert.equal(fs.existsSync(`${sandbox.workspace}/ran`), false);

        const late = new AbortController();
        await sandbox.run(["true"], { signal: late.signal });
        await sandbox.run(["true"], { signal: late.signal });
        assert.equal(getEventListeners(late.signal, "abort").length, 1);
        assert.equal(
            (await sandbox.runCode("echo a; sleep 0.1", { ...SH, onStdout: () => late.abort() })).fault,
            null,
        );
    });
});

test("a signal or close ends a set-up", async () => {
    const sleep = `sleep 100.${process.pid}`;
    const sleeping = () => spawnSync("pgrep", ["-f", `^${sleep}$`]).status === 0;
    for (const [stop, error] of [
        [(_, controller) => controller.abort(), { name: "AbortError" }],
        [(sandbox) => sandbox.close(), /ended by close/],
    ]) {
        const controller = new AbortController();
        const sandbox = new Sandbox({ ...HOST, setup: sleep, signal: controller.signal });
        const refused = assert.rejects(sandbox.open(), error);
        await eventually(sleeping);
        await stop(sandbox, controller);
        await refused;
        assert.deepEqual(cells(), []);
        await eventually(() => !sleeping());
    }
});

test("a pull tells its progress", async () => {
    const lines = [];
    const options = { ...HOST, ...SH, image: process.env.SMALL, onProgress: (line) => lines.push(line) };
    const result = await withEnv({ KERN_HOME: scratch() }, () =>
        kern.runCode("cat /srv/greeting", { ...options, pycCache: false }),
    );
    assert.equal(result.stdout, "hello\n");
    assert.match(lines.join("\n"), /kern\/small/);
});

test("a kernel runs cells in the order of the calls, and keeps its variables through an abort", async () => {
    await withSandbox(HOST, async (sandbox) => {
        const kernel = await sandbox.kernel();
        assert.ok(kernel instanceof kern.Kernel);
        assert.equal(await kernel.open(), kernel);
        await Promise.all(["x = []", "x.append(1)", "x.append(2)"].map((code) => kernel.runCode(code)));

        const [first, second] = [new AbortController(), new AbortController()];
        const sleep = "import time; print(1); time.sleep(100)";
        const { call } = await underWay((onStdout) =>
            kernel.runCode(sleep, { onStdout, signal: first.signal }),
        );
        const waiting = kernel.runCode("x.append('aborted')", { signal: second.signal });
        const last = kernel.runCode("x");
        second.abort();
        await assert.rejects(waiting, { name: "AbortError" });
        first.abort();
        await assert.rejects(call, { name: "AbortError" });
        assert.deepEqual([(await last).results[0].text, (await last).stateLost], ["[1, 2]", false]);

        await kernel.runCode("import fcntl; lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)");
        await kernel[Symbol.asyncDispose]();
        assert.equal((await sandbox.run(["flock", "--nonblock", "lock", "true"])).exitCode, 0);
        await assert.rejects(kernel.open(), /the kernel is closed/);
    });
});

test("a loss of state that an aborted call could not report is told by the next", async () => {
    await withSandbox(HOST, async (sandbox) => {
        const kernel = await sandbox.kernel();
        const controller = new AbortController();
        const code =
            "import os, signal, time; signal.signal(2, lambda *_: os._exit(1)); print(1); time.sleep(100)";
        await assert.rejects(
            kernel.runCode(code, { onStdout: () => controller.abort(), signal: controller.signal }),
        );
        assert.equal((await kernel.runCode("1")).stateLost, true);
        assert.equal((await kernel.runCode("1")).stateLost, false);
    });
});

test("snapshot and restore are synchronous, start from Node's directory, and warn of what they leave out", async () => {
    await withSandbox(HOST, async (sandbox) => {
        await sandbox.runCode("echo old >a; ln -s /etc/passwd out", SH);
        const [before, directory] = [process.cwd(), scratch()];
        process.chdir(directory);
        const warnings = await warningsOf(() => assert.equal(sandbox.snapshot("s.tar.gz"), undefined));
        process.chdir(before);
        assert.match(warnings.join(), /^snapshot: left out .*out/);
        await sandbox.writeFile("a", "new");
        sandbox.restore(path.join(directory, "s.tar.gz"));
        assert.equal(fs.readFileSync(`${sandbox.workspace}/a`, "utf8"), "old\n");
        assert.throws(() => sandbox.restore(path.join(directory, "missing")), kern.SandboxError);
    });
});

test("snapshotAsync and restoreAsync leave the event loop running, and close waits for them", async () => {
    const archive = path.join(scratch(), "s.tar.gz");
    const turnsDuring = async (promise) => {
        let [turns, done] = [0, false];
        const ended = promise.finally(() => (done = true));
        for (; !done; turns++) await new Promise(setImmediate);
        return ended.then(() => turns);
    };
    await withSandbox(HOST, async (sandbox) => {
        await sandbox.runCode("head -c 8M /dev/urandom >big; echo old >a; ln -s /etc/passwd out", SH);
        const warnings = await warningsOf(async () => {
            assert.ok((await turnsDuring(sandbox.snapshotAsync(archive))) > 1);
        });
        assert.match(warnings.join(), /^snapshot: left out .*out/);
        await sandbox.runCode("echo new >a; rm out", SH);
        assert.ok((await turnsDuring(sandbox.restoreAsync(archive))) > 1);
        assert.equal(`${await sandbox.readFile("a")}`, "old\n");
        await assert.rejects(sandbox.restoreAsync(`${archive}.missing`), kern.SandboxError);
        await assert.rejects(sandbox.snapshotAsync(7), /path must be a string/);
        sandbox.snapshotAsync(`${archive}.late`);
    });
    assert.match(spawnSync("tar", ["-tf", `${archive}.late`]).stdout.toString(), /^big$/m);
});
