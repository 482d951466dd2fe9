"use strict";

const assert = require("node:assert/strict");
const { execFile } = require("node:child_process");
const fs = require("node:fs");
const { test } = require("node:test");
const { promisify } = require("node:util");
const { kern, HOST, SH, cells, sockets, eventually, underWay } = require("./support.js");

const { Sandbox, withSandbox } = kern;
const run = promisify(execFile);
const BINDING = JSON.stringify(require.resolve("../../lib/bindings/node"));
const name = `node-${process.pid}`;
const NAMED = { ...HOST, name, persistTtlS: 60 };

const listed = async () => (await Sandbox.list()).filter((sandbox) => sandbox.name === name);

/** The sandbox is destroyed however the test ends. */
function named(title, body) {
    test(title, async () => {
        const sandbox = new Sandbox(NAMED);
        try {
            await body(await sandbox.open());
        } finally {
            await sandbox.close();
            await sandbox.destroy();
        }
    });
}

named("it outlives close(), and a second process finds its files and processes", async (sandbox) => {
    assert.deepEqual([sandbox.name, sandbox.persist, sandbox.persistTtlS], [name, true, 60]);
    await sandbox.writeFile("/tmp/note", "kept");
    const sleeper = await sandbox.start(["sleep", "100"]);
    const waiting = assert.rejects(sleeper.wait(), /runs on in node-\d+ as pid \d+/);
    await sandbox.close();
    await waiting;
    assert.throws(() => sleeper.poll(), /runs on/);

    // It ends without close(), and while a process of its own runs.
    const script = `require(${BINDING}).Sandbox.connect("${name}").then(async (sandbox) => {
        await sandbox.start(["sleep", "100"]);
        const { stdout } = await sandbox.run(["sh", "-c", "kill -0 ${sleeper.pid} && cat /tmp/note"]);
        console.log(stdout, sandbox.image, sandbox.timeoutS);
    })`;
    assert.equal((await run(process.execPath, ["-e", script])).stdout, "kept host 120\n");
    assert.equal(`${await (await sandbox.open()).readFile("/tmp/note")}`, "kept");
});

named("close() ends this client's calls and kernels, and leaves it no connection", async (sandbox) => {
    const before = sockets();
    const other = await Sandbox.connect(name);
    const kernel = await other.kernel();
    const pid = (await kernel.runCode("import os; os.getpid()")).results[0].text;
    const { call } = await underWay((onStdout) => other.runCode("echo $$ >pid; echo; sleep 100", { ...SH, onStdout }));
    await Promise.all([assert.rejects(call, /ended by close/), other.close()]);
    const left = sockets().filter((socket) => !before.includes(socket));
    assert.deepEqual(left, []);
    assert.equal((await sandbox.runCode(`kill -0 ${pid} || kill -0 $(cat pid)`, SH)).exitCode, 1);
});

named("list() has the named sandboxes, with their ports", async (sandbox) => {
    await sandbox.start(["sleep", "100"]);
    const host = await sandbox.getHost(8000);
    const all = await withSandbox({ ...HOST, persist: true }, () => Sandbox.list());
    assert.ok(all.every((each) => each.name));
    const [{ ageS, processes, memoryBytes, ...rest }] = await listed();
    assert.deepEqual(rest, { name, image: "host", ports: { 8000: host } });
    assert.ok(ageS >= 0 && processes >= 1 && memoryBytes > 0);
});

named("other settings are an error that names them, and so is a name that is not there", async () => {
    await assert.rejects(new Sandbox({ ...NAMED, memoryMb: 99 }).open(), { setting: "memoryMb", message: /memoryMb is 512/ });
    await assert.rejects(Sandbox.connect(`${name}-absent`), { name: "SandboxError", message: /-absent/ });
    await assert.rejects(Sandbox.connect(), { setting: "name" });
    assert.throws(() => new Sandbox({ ...NAMED, name: "a/b" }), { setting: "name" });
});

named("destroy() ends it for every client, and none of them makes or ends a new one", async (sandbox) => {
    const other = await Sandbox.connect(name);
    const [kernel, sleeper, { workspace }] = [await other.kernel(), await other.start(["sleep", "100"]), other];
    const waiting = assert.rejects(sleeper.waitForPort(8000, 120), kern.SandboxError);
    await sandbox.destroy();
    await waiting;
    assert.deepEqual([await listed(), fs.existsSync(workspace)], [[], false]);
    assert.equal((await sleeper.wait()).fault.type, "killed");
    const calls = [
        () => other.run(["true"]),
        () => other.start(["true"]),
        () => other.readFile("a"),
        () => other.getHost(8000),
        () => kernel.runCode("1"),
    ];
    for (const call of calls) await assert.rejects(call, { name: "SandboxError", message: /node-\d+ has ended/ });
    assert.deepEqual(await listed(), []);
    await sandbox.destroy();

    await sandbox.open();
    await assert.rejects(other.run(["true"]), /has ended/);
    await other.destroy();
    assert.equal((await sandbox.run(["true"])).success, true);
});

test("it ends by itself when it has had no client for its time", async () => {
    await withSandbox({ ...NAMED, persistTtlS: 0.2 }, async (sandbox) => {
        await sandbox.run(["sleep", "0.4"]);
        assert.equal((await listed()).length, 1);
    });
    await eventually(async () => !(await listed()).length);
    assert.deepEqual(cells(), []);
});
