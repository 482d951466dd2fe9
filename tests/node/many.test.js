// Run with few fds, and with --expose-gc.
"use strict";

const assert = require("node:assert/strict");
const fs = require("node:fs");
const { test } = require("node:test");
const { kern, HOST, cells, eventually, warningsOf } = require("./support.js");

test("more calls at once than there are fds all get their own answer, from one kern-cell", async () => {
    const numbers = Array.from({ length: 400 }, (_, number) => `${number}`);
    const fds = () => fs.readdirSync("/proc/self/fd").length;
    await kern.withSandbox(HOST, (sandbox) => sandbox.run(["true"]));
    const before = fds();
    const warnings = await warningsOf(() =>
        kern.withSandbox(
            { ...HOST, trackFiles: false, signal: new AbortController().signal },
            async (sandbox) => {
                await Promise.all(numbers.map((number) => sandbox.writeFile(number, number)));
                const results = await Promise.all(numbers.map((number) => sandbox.run(["cat", number])));
                assert.deepEqual(
                    results.map(({ stdout }) => stdout),
                    numbers,
                );
                assert.equal(cells().length, 1);
                await eventually(() => fds() < before + 16);
            },
        ),
    );
    assert.deepEqual([warnings, cells(), fds()], [[], [], before]);
});

test("64 calls at once are not timed out by each other's use of the cores", async () => {
    const code = "import time\nend = time.process_time() + 0.05\nwhile time.process_time() < end: pass";
    await kern.withSandbox({ ...HOST, timeoutS: 2 }, async (sandbox) => {
        const results = await Promise.all(Array.from({ length: 64 }, () => sandbox.runCode(code)));
        // Other programs on the machine can still take the cores, and the fault then says so.
        for (const { fault } of results.filter(({ success }) => !success))
            assert.match(`${fault?.type} ${fault?.message}`, /^timeout .*waiting for a core/);
    });
});

test("a sandbox that is dropped while open is closed, but not while its kernel is in use", async () => {
    const sandboxes = [await new kern.Sandbox(HOST).open(), await new kern.Sandbox(HOST).open()];
    const kernel = await sandboxes[0].kernel();
    const [used, dropped] = sandboxes.splice(0).map(({ workspace }) => workspace);
    await eventually(() => (globalThis.gc(), !fs.existsSync(dropped)));
    assert.equal((await kernel.runCode("1")).success, true);
    assert.equal(fs.existsSync(used), true);
});
