"use strict";

const assert = require("node:assert/strict");
const { execFileSync, spawnSync } = require("node:child_process");
const fs = require("node:fs");
const { PassThrough, Readable } = require("node:stream");
const { beforeEach, test } = require("node:test");
const { kern, closeShared, HOST, SH, scratch, cells, eventually } = require("./support.js");

beforeEach(closeShared);

const { withSandbox } = kern;

/** A stream that gives a little and then nothing, and a promise that its reader has come back for more. */
function stalling() {
    const stream = new PassThrough();
    stream.write("part");
    return [stream, eventually(() => stream.readableLength === 0)];
}

async function* failing() {
    yield Buffer.alloc(1 << 20);
    throw new RangeError("the source failed");
}

test("stdin and writeFile take text, bytes, streams and async iterables", async () => {
    // The odd lengths put a surrogate pair across the end of a piece.
    const text = `${"a".repeat(48 * 1024 - 1)}${"😀é".repeat(100_000)}`;
    const file = `${scratch()}/source`;
    fs.writeFileSync(file, text);
    const sources = [
        () => text,
        () => new Uint8Array(Buffer.from(`..${text}`)).subarray(2),
        () => fs.createReadStream(file, { highWaterMark: 1001 }),
        () => fs.createReadStream(file, "utf8"),
        () => Readable.toWeb(fs.createReadStream(file)),
        async function* () {
            yield* ["a", "", Buffer.from("a"), text.slice(2)];
        },
    ];
    await withSandbox(HOST, async (sandbox) => {
        for (const source of sources) {
            assert.ok((await sandbox.run(["cat"], { stdin: source() })).stdout === text, `${source}`);
            await sandbox.writeFile("copy", source());
            assert.ok(`${await sandbox.readFile("copy")}` === text, `${source}`);
        }
        await sandbox.writeFile("copy", Readable.from([]));
        assert.equal(
            (await sandbox.runCode("cat copy - | wc -c", { ...SH, stdin: Readable.from([]) })).stdout,
            "0\n",
        );
    });
});

test("if a source fails, nothing runs, the old file stays, and the error is the source's", async () => {
    const missing = () => fs.createReadStream(`${scratch()}/missing`);
    await withSandbox(HOST, async (sandbox) => {
        await sandbox.writeFile("file", "old");
        for (const [source, error] of [
            [failing, RangeError],
            [missing, { code: "ENOENT" }],
            [() => Readable.from(["a", 1]), /must give strings or bytes, not number/],
        ]) {
            await assert.rejects(sandbox.writeFile("file", source()), error);
            await assert.rejects(sandbox.runCode("cat >file", { ...SH, stdin: source() }), error);
        }
        assert.equal((await sandbox.runCode("ls -A; cat file", SH)).stdout, "file\nold");
    });
    await assert.rejects(kern.runCode("1", { ...HOST, stdin: missing() }), { code: "ENOENT" });
});

test("a stream that stalls holds up no other call, and a refusal, a signal, a kill or close ends it", async () => {
    const workspace = scratch();
    const sandbox = await new kern.Sandbox({ ...HOST, workspace }).open();
    const [[written, writing], [fed, feeding], [refused]] = [stalling(), stalling(), stalling()];
    const write = assert.rejects(sandbox.writeFile("never", written), /ended by close/);
    const controller = new AbortController();
    const run = sandbox.runCode("touch never", { ...SH, stdin: fed, signal: controller.signal });
    await Promise.all([writing, feeding]);
    await Promise.all(Array.from({ length: 20 }, () => sandbox.listFiles()));
    assert.equal((await sandbox.run(["true"])).success, true);

    await assert.rejects(sandbox.writeFile("../out", refused), kern.SandboxError);
    controller.abort();
    await assert.rejects(run, { name: "AbortError" });

    const [lost, losing] = stalling();
    const killed = sandbox.runCode("touch never", { ...SH, stdin: lost });
    await losing;
    process.kill(cells()[0], "SIGKILL");
    assert.equal((await killed).fault.type, "killed");

    await sandbox.close();
    await write;
    assert.deepEqual(
        [written, fed, refused, lost].filter(({ destroyed }) => !destroyed),
        [],
    );
    assert.deepEqual([fs.readdirSync(workspace), cells()], [[], []]);
});

// In a process of its own, whose peak is then this call's. Base64 of it all would be too long for a string.
for (const [kind, make] of [
    ["bytes", "Buffer.alloc(size, 'x')"],
    ["text", "'x'.repeat(size)"],
]) {
    test(`500 MB of ${kind} go to stdin and to a file without being copied`, () => {
        const script = `const size = 500e6, data = ${make};
            Buffer.byteLength(data);
            require(process.argv[1]).kern.withSandbox(${JSON.stringify(HOST)}, async (sandbox) => {
                const before = process.resourceUsage().maxRSS;
                const { stdout } = await sandbox.run(["wc", "-c"], { stdin: data });
                await sandbox.writeFile("file", data);
                const [{ size }] = await sandbox.listFiles();
                console.log(JSON.stringify([stdout, size, (process.resourceUsage().maxRSS - before) >> 10]));
            });`;
        const printed = execFileSync(process.execPath, ["-e", script, require.resolve("./support.js")]);
        const [counted, size, grownMiB] = JSON.parse(printed);
        assert.deepEqual([counted, size], ["500000000\n", 500e6]);
        assert.ok(grownMiB < 200, `it took ${grownMiB} MiB more`);
    });
}

test("if Node is killed in the middle of a stream, the old file stays", async () => {
    const workspace = scratch();
    fs.writeFileSync(`${workspace}/file`, "old");
    const script = `require(process.argv[1]).withSandbox(${JSON.stringify({ ...HOST, workspace })}, (sandbox) =>
        sandbox.writeFile("file", (async function* () {
            yield Buffer.alloc(8 << 20);
            process.kill(process.pid, "SIGKILL");
        })()))`;
    const binding = require.resolve("../../lib/bindings/node");
    assert.equal(spawnSync(process.execPath, ["-e", script, binding]).signal, "SIGKILL");
    await eventually(() => spawnSync("pgrep", ["-f", workspace]).status === 1);
    assert.equal(fs.statSync(`${workspace}/file`).size, "old".length);
});
