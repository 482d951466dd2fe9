"use strict";

const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { Readable } = require("node:stream");
const { test } = require("node:test");
const { kern, HOST, SH, scratch, cells, eventually, underWay } = require("./support.js");

const { Sandbox, withSandbox } = kern;
const HANG = "echo started; exec sleep 100";

/** Resolves once Node has seen it die, which a caller that does not await this is too early for. */
function killCell(signal) {
    const [pid] = cells();
    process.kill(pid, signal);
    return eventually(() => !fs.existsSync(`/proc/${pid}`));
}

for (const signal of ["SIGKILL", "SIGTERM"]) {
    test(`${signal}: calls under way end as killed, and one new kern-cell serves the same files`, async () => {
        await withSandbox(HOST, async (sandbox) => {
            await sandbox.writeFile("kept", "yes");
            const options = { ...SH, text: { style: "mcp" } };
            const start = () => underWay((onStdout) => sandbox.runCode(HANG, { ...options, onStdout }));
            const running = await Promise.all([start(), start(), start()]);
            await killCell(signal);
            for (const { call } of running) {
                const { stdout, fault, exitCode, text } = await call;
                assert.deepEqual([stdout, fault.type, fault.setting], ["started\n", "killed", null]);
                assert.ok(signal === "SIGKILL" ? exitCode === 137 : exitCode > 128);
                assert.match(text, /sandbox.*: killed/);
            }
            assert.equal(`${await sandbox.readFile("kept")}`, "yes");
            await sandbox.writeFile("between", "!");
            const next = Array.from({ length: 8 }, () => sandbox.run(["cat", "kept", "between"]));
            for (const { stdout } of await Promise.all(next)) assert.equal(stdout, "yes!");
            assert.equal(cells().length, 1);
        });
    });

    test(`${signal}: a call that follows with no wait runs once, time after time`, async () => {
        await withSandbox(HOST, async (sandbox) => {
            const large = "c".repeat(1 << 20);
            for (const stdin of ["a", "b", large, Readable.from(["d", "e"]), "f"]) {
                const killed = killCell(signal);
                assert.equal((await sandbox.runCode("cat >>log", { ...SH, stdin })).fault, null);
                await killed;
            }
            assert.ok(`${await sandbox.readFile("log")}` === `ab${large}def`);
        });
    });

    test(`${signal}: a kernel goes on, and tells once that its variables are lost`, async () => {
        await withSandbox(HOST, async (sandbox) => {
            const [kernel, idle] = [await sandbox.kernel(), await sandbox.kernel()];
            const look = async (which) => {
                const { stdout, stateLost } = await which.runCode("print('x' in dir(), end=''); x = 1");
                return `${stdout} ${stateLost}`;
            };
            assert.deepEqual([await look(kernel), await look(idle)], ["False false", "False false"]);
            killCell(signal);
            assert.deepEqual([await look(kernel), await look(kernel)], ["False true", "True false"]);
            assert.equal(await look(idle), "False true");

            const sleep = "import time; print(1); time.sleep(100)";
            const { call } = await underWay((onStdout) => kernel.runCode(sleep, { onStdout }));
            const waiting = look(kernel);
            await killCell(signal);
            // A cell that was interrupted in good order ends before its kernel does, so the next tells.
            const [{ fault, stateLost }, next] = await Promise.all([call, waiting]);
            assert.deepEqual([fault.type, next], ["killed", `False ${!stateLost}`]);
            assert.ok(stateLost || signal === "SIGTERM");
        });
    });

    test(`${signal}: close removes the workspace, whether or not a restart has begun`, async () => {
        for (const restart of [false, true]) {
            const sandbox = await new Sandbox(HOST).open();
            const { workspace } = sandbox;
            await sandbox.writeFile("a", "b");
            await killCell(signal);
            assert.equal(fs.existsSync(`${workspace}/a`), true);
            const call = restart && assert.rejects(sandbox.runCode(HANG, SH), /ended by close/);
            while (restart && !cells().length) await new Promise(setImmediate);
            await sandbox.close();
            assert.deepEqual([fs.existsSync(workspace), cells()], [false, []]);
            await call;
        }
    });
}

test("a kern-cell that is killed while it takes over is replaced too", async () => {
    await withSandbox(HOST, async (sandbox) => {
        await sandbox.writeFile("kept", "yes");
        await killCell("SIGKILL");
        const call = sandbox.run(["cat", "kept"]);
        while (!cells().length) await new Promise(setImmediate);
        await killCell("SIGKILL");
        assert.equal((await call).stdout, "yes");
    });
});

test("the new kern-cell starts where the first did, and a workspace that is gone is an error", async () => {
    const [before, directory] = [process.cwd(), scratch()];
    fs.mkdirSync(`${directory}/data`);
    fs.writeFileSync(`${directory}/data/file`, "mounted");
    process.chdir(directory);
    const sandbox = await new Sandbox({ ...HOST, mounts: { data: "/data" } }).open();
    process.chdir(before);
    await killCell("SIGKILL");
    assert.equal((await sandbox.run(["cat", "/data/file"])).stdout, "mounted");

    await killCell("SIGKILL");
    fs.rmSync(path.dirname(sandbox.workspace), { recursive: true });
    await assert.rejects(sandbox.run(["true"]), kern.SandboxError);
    await sandbox.close();
    assert.deepEqual(cells(), []);
});
