"use strict";

const assert = require("node:assert/strict");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const { Readable } = require("node:stream");
const { test } = require("node:test");
const { kern, HOST, SH, cells, eventually, underWay } = require("./support.js");

const { Sandbox, withSandbox } = kern;
const LASTING = { ...HOST, persist: true };
const SERVER = ["python3", "-m", "http.server", "8000", "--bind", "127.0.0.1"];

const lasting = (name, body, more) => test(name, () => withSandbox({ ...LASTING, ...more }, body));
const isAlive = async (sandbox, pid) => (await sandbox.runCode(`kill -0 ${pid}`, SH)).success;

async function killCell() {
    const [pid] = cells();
    process.kill(pid, "SIGKILL");
    await eventually(() => !fs.existsSync(`/proc/${pid}`));
}

lasting("a background process and /tmp last, and a timeout or an abort ends only its call", async (sandbox) => {
    const kept = (await sandbox.runCode("echo note >/tmp/note; sleep 100 & echo $!", SH)).stdout.trim();
    const late = await sandbox.runCode("sleep 100", { ...SH, timeoutS: 0.2 });
    assert.equal(late.fault.type, "timeout");

    const controller = new AbortController();
    const { call } = await underWay((onStdout) =>
        sandbox.runCode("sleep 100 & echo $! >child; echo; wait", { ...SH, onStdout, signal: controller.signal }),
    );
    controller.abort();
    await assert.rejects(call, { name: "AbortError" });
    assert.deepEqual([await isAlive(sandbox, "$(cat child)"), await isAlive(sandbox, kept)], [false, true]);
    assert.equal((await sandbox.run(["cat", "/tmp/note"])).stdout, "note\n");
});

lasting(
    "fetch reaches a server through getHost, also after a call beside it has run out of memory",
    async (sandbox) => {
        await sandbox.writeFile("page.txt", "hello");
        const server = await sandbox.start(SERVER);
        await server.waitForPort(8000, 120);
        const host = await sandbox.getHost(8000);
        assert.match(host, /^127\.0\.0\.1:\d+$/);
        assert.equal(await (await fetch(`http://${host}/page.txt`)).text(), "hello");

        const { fault } = await sandbox.runCode("import time; x = bytearray(b'x') * (300 << 20); time.sleep(100)");
        assert.deepEqual([fault.type, server.poll(), await sandbox.getHost(8000)], ["oom", null, host]);
        assert.equal((await fetch(`http://${host}/missing`)).status, 404);
        await assert.rejects(sandbox.getHost(70000), kern.SandboxError);
    },
    { memoryMb: 128 },
);

test("without persist a kernel has a port, and the sandbox says what start and getHost need", async () => {
    await withSandbox(HOST, async (sandbox) => {
        await assert.rejects(sandbox.start(["true"]), { setting: "persist" });
        await assert.rejects(sandbox.getHost(8000), { setting: "persist" });
        await sandbox.writeFile("page.txt", "from a kernel");
        const kernel = await sandbox.kernel();
        const serving = kernel.runCode(`import http.server as h, threading
server = h.ThreadingHTTPServer(("127.0.0.1", 8000), h.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()`);
        const [response] = await once(http.get(`http://${await kernel.getHost(8000)}/page.txt`), "response");
        assert.equal(`${Buffer.concat(await response.toArray())}`, "from a kernel");
        assert.deepEqual([(await serving).success, (await kernel.runCode("server")).success], [true, true]);
    });
    for (const [setting, value] of Object.entries({ persist: true, name: "never" }))
        await assert.rejects(kern.runCode("1", { ...HOST, [setting]: value }), { setting, message: /use a Sandbox/ });
});

test("cwd and env are for one call, in any sandbox", async () => {
    const show = 'echo "$PWD $A $my_B"';
    const options = { cwd: "sub", env: { my_B: 2 } };
    for (const persist of [false, true])
        await withSandbox({ ...HOST, persist, env: { A: "1" } }, async (sandbox) => {
            await sandbox.makeDir("sub");
            const results = [
                await sandbox.run(["sh", "-c", show], options),
                await sandbox.runCode(show, { ...SH, ...options }),
                ...(persist ? [await (await sandbox.start(["sh", "-c", show], options)).wait()] : []),
            ];
            for (const { stdout } of results) assert.equal(stdout, "/workspace/sub 1 2\n");
            assert.equal((await sandbox.runCode(show, SH)).stdout, "/workspace 1 \n");
            assert.equal((await sandbox.run(["true"], { cwd: "missing" })).fault.type, "startup_failed");
        });
    assert.equal((await kern.runCode("pwd", { ...HOST, ...SH, cwd: "/usr", args: ["--quiet"] })).stdout, "/usr\n");
});

lasting("stdin is live, keeps its order, and takes bytes and streams", async (sandbox) => {
    let heard = "";
    const cat = await sandbox.start(["cat"], { onStdout: (piece) => (heard += piece) });
    assert.ok(cat instanceof kern.Process && (await isAlive(sandbox, cat.pid)));
    await cat.write("first\n");
    await eventually(() => heard === "first\n");
    await assert.rejects(cat.wait(0.05), { name: "SandboxError", message: /still runs/ });
    assert.equal(cat.poll(), null);

    const large = Buffer.alloc(1 << 20, 0xff);
    await Promise.all([cat.write(large), cat.write(Readable.from(["a", "b"])), cat.write("c"), cat.closeStdin()]);
    const result = await cat.wait();
    assert.ok(result.stdoutBytes.equals(Buffer.concat([Buffer.from("first\n"), large, Buffer.from("abc")])));
    assert.deepEqual([cat.poll(), (await cat.wait(0)) === result], [0, true]);
    await assert.rejects(cat.write("late"), /has ended/);
    await Promise.all([cat.kill(), cat.closeStdin()]);
});

lasting("a terminal has a size, which can be changed", async (sandbox) => {
    let heard = "";
    const onStdout = (piece) => (heard += piece);
    const shell = await sandbox.start(["sh", "-c", "stty size; read x; stty size >&2"], { pty: true, onStdout });
    await eventually(() => heard.includes("24 80"));
    await shell.resize(132, 50);
    await shell.write("\n");
    assert.match((await shell.wait()).stdout, /^24 80\r\n\r\n50 132\r\n$/);
    await assert.rejects((await sandbox.start(["cat"])).resize(1, 1), /no terminal/);
});

lasting("a process ends by a signal's name or number, a deadline or an abort", async (sandbox) => {
    const controller = new AbortController();
    const [named, plain, timed, aborted] = await Promise.all(
        [{}, {}, { timeoutS: 0.2 }, { signal: controller.signal }].map((options) => sandbox.start(["cat"], options)),
    );
    await assert.rejects(named.kill("TERMINATE"), /no signal/);
    await Promise.all([named.kill("SIGTERM"), plain.kill()]);
    const endings = await Promise.all([named.wait(), plain.wait(), timed.wait()]);
    assert.deepEqual(
        [...endings.map(({ fault }) => fault.type), named.poll(), plain.poll()],
        ["killed", "killed", "timeout", 143, 137],
    );
    controller.abort();
    await assert.rejects(aborted.wait(), { name: "AbortError" });
    assert.deepEqual([aborted.poll(), await isAlive(sandbox, aborted.pid)], [137, false]);
    await assert.rejects(sandbox.start(["cat"], { signal: controller.signal }), { name: "AbortError" });
});

lasting("waitForPort says why nothing listens", async (sandbox) => {
    const missing = await sandbox.start(["no-such-program"]);
    await assert.rejects(missing.waitForPort(8000), /exec_failed.*no-such-program/);
    assert.equal((await missing.wait()).fault.type, "exec_failed");
    const failing = await sandbox.start(["sh", "-c", "echo bad config >&2; exit 3"]);
    await assert.rejects(failing.waitForPort(8000), /exited with 3\nbad config$/);
    const silent = await sandbox.start(["cat"]);
    await assert.rejects(silent.waitForPort(8000, 0.1), /nothing listens on port 8000 after/);
    assert.equal(silent.poll(), null);
});

lasting(
    "callbacks get all of a large stream once, and the result keeps only its head and tail",
    async (sandbox) => {
        let count = 0;
        const script = "printf head; head -c 20000000 /dev/zero; printf tail";
        const flood = await sandbox.start(["sh", "-c", script], { onStdout: ({ length }) => (count += length) });
        const { stdout, stdoutBytes, truncated } = await flood.wait();
        assert.deepEqual([count, truncated, stdout.slice(0, 4), stdout.slice(-4)], [20000008, true, "head", "tail"]);
        assert.ok(stdoutBytes.length <= 1000, `${stdoutBytes.length}`);
    },
    { maxOutputBytes: 1000 },
);

lasting(
    "processes do not count against concurrency, and are acted on while a run has the only turn",
    async (sandbox) => {
        const [first] = await Promise.all(Array.from({ length: 6 }, () => sandbox.start(["sh", "-c", "cat >go"])));
        const { call } = await underWay((onStdout) =>
            sandbox.runCode("echo; until [ -s go ]; do sleep 0.02; done", { ...SH, onStdout }),
        );
        await eventually(() => first.write("x").then(async () => (await sandbox.stat("go")).size));
        assert.equal((await call).success, true);
    },
    { concurrency: 1 },
);

test("close() ends a process, and a write that it does not take", async () => {
    const sandbox = await new Sandbox(LASTING).open();
    const [awaited, deaf] = [await sandbox.start(["cat"]), await sandbox.start(["sleep", "100"])];
    const waiting = awaited.wait();
    const writing = assert.rejects(deaf.write(Buffer.alloc(4 << 20)), kern.SandboxError);
    const saving = sandbox.writeFile("last", "words");
    await sandbox.destroy();
    assert.deepEqual([(await waiting).fault.type, (await deaf.wait()).fault.type, cells()], ["killed", "killed", []]);
    await Promise.all([writing, saving]);
});

lasting("if kern-cell is killed, results have stateLost, and an old Process reaches no new one", async (sandbox) => {
    await sandbox.writeFile("kept", "yes");
    const old = await sandbox.start(["cat"]);
    const { call } = await underWay((onStdout) => sandbox.runCode("echo; sleep 100", { ...SH, onStdout }));
    await killCell();
    for (const { fault, stateLost } of [await call, await old.wait()])
        assert.deepEqual([fault.type, stateLost], ["killed", true]);
    assert.equal(`${await sandbox.readFile("kept")}`, "yes");
    const next = [await sandbox.run(["true"]), await sandbox.run(["true"])];
    assert.deepEqual([next[0].stateLost, next[1].stateLost], [true, false]);

    const fresh = await sandbox.start(["cat"]);
    await old.kill();
    await assert.rejects(old.write("stray"), /has ended/);
    await assert.rejects(old.waitForPort(8000), /ended as killed/);
    await fresh.closeStdin();
    assert.deepEqual([(await fresh.wait()).stdout, fresh.poll()], ["", 0]);
});

for (const persist of [false, true])
    test(`stat, listDir, makeDir and remove, and the errno of each file call, with persist ${persist}`, async () => {
        await withSandbox({ ...HOST, persist }, async (sandbox) => {
            await sandbox.makeDir("a/b");
            await sandbox.runCode("printf 123 >a/f; chmod 640 a/f; touch -d @1700000000.5 a/f; ln -s f a/l", SH);
            const file = { path: "a/f", name: "f", type: "file", size: 3, mode: 0o640, mtime: 1700000000.5, target: null };
            assert.deepEqual(await sandbox.stat("a/f"), file);
            const listed = (await sandbox.listDir("a")).map(({ name, type, target }) => `${name} ${type} ${target}`);
            assert.deepEqual(listed, ["b dir null", "f file null", "l symlink f"]);
            for (const [call, errno, code] of [
                [() => sandbox.readFile("no"), 2, "ENOENT"],
                [() => sandbox.stat("no"), 2, "ENOENT"],
                [() => sandbox.remove("no"), 2, "ENOENT"],
                [() => sandbox.listFiles("no"), 2, "ENOENT"],
                [async () => sandbox.restore("/no/such.tar"), 2, "ENOENT"],
                [() => sandbox.makeDir("a/f"), 17, "EEXIST"],
                [() => sandbox.listDir("a/f"), 20, "ENOTDIR"],
                [() => sandbox.writeFile("a", "x"), 21, "EISDIR"],
                [() => sandbox.readFile("a/f", { maxBytes: 1 }), 27, "EFBIG"],
                [() => sandbox.stat(1), null, null],
            ])
                await assert.rejects(call, { name: "SandboxError", errno, code, message: /^[^{]/ }, `${call}`);
            await sandbox.remove("a");
            assert.deepEqual(await sandbox.listDir(), []);
        });
    });

test("file calls take any path of a lasting box, whose root is read-only unless it is writable", async () => {
    await withSandbox(LASTING, async (sandbox) => {
        await sandbox.writeFile("/tmp/in/box", "seen");
        assert.equal((await sandbox.run(["cat", "/tmp/in/box"])).stdout, "seen");
        await assert.rejects(sandbox.writeFile("/kern-test", "x"), { code: "EROFS" });
    });
    await withSandbox({ ...LASTING, image: process.env.SMALL, writable: true }, async (sandbox) => {
        await sandbox.run(["sh", "-c", "echo kept >/kern-test"]);
        assert.equal(`${await sandbox.readFile("/kern-test")}`, "kept\n");
    });
});

lasting("a result has the raw bytes, which stay out of its JSON", async (sandbox) => {
    const result = await sandbox.runCode("printf 'a\\377'; printf '\\376' >&2", SH);
    assert.deepEqual([[...result.stdoutBytes], [...result.stderrBytes], result.stdout], [[97, 255], [254], "a\ufffd"]);
    assert.doesNotMatch(JSON.stringify(result), /stdoutBytes/);
});

const FLOOD = "read go; head -c 30000000 /dev/zero; touch flooded";

lasting("a process whose output is paused waits, and loses none of it", async (sandbox) => {
    let bytes = 0;
    const flood = await sandbox.start(["sh", "-c", FLOOD], { onStdout: (piece) => (bytes += piece.length) });
    flood.pauseOutput();
    await flood.write("\n");
    await assert.rejects(flood.wait(1), /still runs/);
    await assert.rejects(sandbox.stat("flooded"), { code: "ENOENT" });
    flood.resumeOutput();
    assert.deepEqual([(await flood.wait()).exitCode, bytes], [0, 30000000]);
});

lasting("SIGKILL, an abort and close() each end a process whose output is paused", async (sandbox) => {
    const controller = new AbortController();
    const floods = await Promise.all([{}, { signal: controller.signal }, {}].map((options) => sandbox.start(["yes"], options)));
    for (const flood of floods) flood.pauseOutput();
    await floods[0].kill();
    floods[0].pauseOutput();
    assert.equal((await floods[0].wait()).fault.type, "killed");
    controller.abort();
    await assert.rejects(floods[1].wait(), { name: "AbortError" });
    await sandbox.close();
    assert.equal((await floods[2].wait()).fault.type, "killed");
});

lasting("a process can be asked for text", async (sandbox) => {
    const late = await sandbox.start(["sleep", "100"], { timeoutS: 0.1, text: { style: "status" } });
    assert.match((await late.wait()).text, /^\[sandbox: timeout\]/);
});

lasting("readStream gives a file piece by piece, and rejects at once if it cannot", async (sandbox) => {
    await sandbox.runCode("seq 500000 >long; : >empty", SH);
    const whole = async (path) => Buffer.concat(await (await sandbox.readStream(path)).toArray());
    assert.ok((await whole("long")).equals(await sandbox.readFile("long")));
    assert.equal((await whole("empty")).length, 0);
    await assert.rejects(sandbox.readStream("absent"), { code: "ENOENT" });
    await assert.rejects(sandbox.readStream("/tmp"), { code: "EISDIR" });
    await assert.rejects(sandbox.readStream("long", { maxBytes: 1 }), /unknown option maxBytes/);
});

lasting("destroying a read stream, an abort and close() each end its kern-files", async (sandbox) => {
    await sandbox.runCode("truncate -s 1G huge", SH);
    const controller = new AbortController();
    const streams = await Promise.all([{}, { signal: controller.signal }, {}].map((options) => sandbox.readStream("huge", options)));
    assert.equal(cells().length, 4);
    streams[0].destroy();
    await eventually(() => cells().length === 3);
    controller.abort();
    await eventually(() => cells().length === 2);
    await assert.rejects(streams[1].toArray(), { name: "AbortError" });
    await sandbox.close();
    await eventually(() => cells().length === 0);
    await assert.rejects(streams[2].toArray(), /ended by close/);
});

lasting("an aborted file call rejects with the reason, and changes nothing", async (sandbox) => {
    await sandbox.writeFile("kept", "old");
    const reason = new Error("enough");
    const options = { signal: AbortSignal.abort(reason) };
    for (const name of ["readFile", "readStream", "stat", "listDir", "remove"])
        await assert.rejects(sandbox[name]("kept", options), reason);
    await assert.rejects(sandbox.makeDir("new", options), reason);
    await assert.rejects(sandbox.writeFile("kept", "new", options), reason);

    const controller = new AbortController();
    async function* stalled() {
        yield Buffer.alloc(4 << 20);
        controller.abort(reason);
        await new Promise(() => {});
    }
    await assert.rejects(sandbox.writeFile("kept", stalled(), { signal: controller.signal }), reason);
    assert.deepEqual((await sandbox.listDir()).map(({ name }) => name), ["kept"]);
    assert.equal(`${await sandbox.readFile("kept")}`, "old");
});

lasting("realpath resolves as the code would", async (sandbox) => {
    await sandbox.runCode("mkdir -p /tmp/a/b; ln -s /tmp/a/b deep; ln -s loop loop", SH);
    assert.deepEqual([await sandbox.realpath("."), await sandbox.realpath("deep/../x")], ["/workspace", "/tmp/a/x"]);
    await assert.rejects(sandbox.realpath("loop"), { code: "ELOOP" });
});
