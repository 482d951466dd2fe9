import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { boxed, eventually, textOf } from "./support.mjs";

const READS = ["readFile", "readBinaryFile", "readTextFile"];
const contents = () => ({
    writeFile: new Blob(["new"]).stream(),
    writeBinaryFile: Buffer.from("new"),
    writeTextFile: "new",
});

boxed("each write makes parents and overwrites, and each read gives the bytes back", async (sandbox) => {
    for (const [write, content] of Object.entries(contents())) {
        await sandbox.run({ command: "rm -rf a; echo a longer text >old" });
        await sandbox[write]({ path: "a/b/c", content });
        await sandbox[write]({ path: "/workspace/old", content: contents()[write] });
        assert.equal((await sandbox.run({ command: "cat a/b/c old" })).stdout, "newnew");
    }
    for (const bytes of [randomBytes(3 << 20), Buffer.alloc(0)]) {
        await sandbox.writeFile({ path: "/tmp/bytes", content: new Blob([bytes]).stream() });
        assert.ok(bytes.equals(await sandbox.readBinaryFile({ path: "/tmp/bytes" })));
        const stream = await sandbox.readFile({ path: "/tmp/bytes" });
        assert.ok(bytes.equals(Buffer.concat(await Array.fromAsync(stream))));
    }
});

boxed("text has an encoding and a range of lines", async ({ writeTextFile, readTextFile, readBinaryFile }) => {
    await writeTextFile({ path: "latin", content: "é", encoding: "latin1" });
    assert.deepEqual([...(await readBinaryFile({ path: "latin" }))], [0xe9]);
    assert.equal(await readTextFile({ path: "latin", encoding: "latin1" }), "é");
    await assert.rejects(readTextFile({ path: "latin", encoding: "morse" }), /morse/);
    await assert.rejects(writeTextFile({ path: "latin", content: "", encoding: "morse" }), /morse/);

    for (const end of ["\n", "\r\n"]) {
        await writeTextFile({ path: "lines", content: `é${end}b${end}c${end}` });
        const ranges = [
            {},
            { startLine: 2, endLine: 3 },
            { endLine: 1 },
            { startLine: 3, endLine: 99 },
            { startLine: 99 },
        ];
        const texts = await Promise.all(ranges.map((range) => readTextFile({ path: "lines", ...range })));
        assert.deepEqual(texts, [`é${end}b${end}c${end}`, `b${end}c`, "é", `c${end}`, ""]);
    }
});

boxed("what is missing gives null or false", async (sandbox) => {
    await sandbox.run({ command: "ln -s absent dangling; touch file" });
    for (const path of ["absent", "absent/below", "/tmp/absent", "dangling", "file/below"])
        for (const call of [...READS, "stat"]) assert.equal(await sandbox[call]({ path }), null, `${call} ${path}`);
    for (const path of ["absent", "dangling"]) assert.equal(await sandbox.listDirectory({ path }), null);
    for (const path of ["absent", "absent/below", "file/below"])
        assert.equal(await sandbox.deleteFile({ path }), false);
});

boxed("a path of the wrong kind rejects, and nothing changes", async (sandbox) => {
    await sandbox.run({ command: "mkdir dir; touch dir/file; mkfifo pipe" });
    for (const call of [...READS, "deleteFile"])
        await assert.rejects(sandbox[call]({ path: "dir" }), { code: "EISDIR" });
    for (const call of READS) await assert.rejects(sandbox[call]({ path: "pipe" }), { code: "EINVAL" });
    for (const [write, content] of Object.entries(contents()))
        await assert.rejects(sandbox[write]({ path: "dir", content }), { code: "EISDIR" });
    await assert.rejects(sandbox.writeTextFile({ path: "/usr/new", content: "" }), { name: "SandboxError" });
    await assert.rejects(sandbox.listDirectory({ path: "dir/file" }), { code: "ENOTDIR" });
    assert.deepEqual(await sandbox.listDirectory({ path: "dir" }), [{ name: "file", type: "file" }]);
});

boxed(
    "stat follows a symlink, and listDirectory and deleteFile do not",
    async ({ run, stat, listDirectory, deleteFile }) => {
        await run({
            command: "mkdir dir; echo hi >dir/file; ln -s dir link; ln -s loop loop; ln -s absent nowhere; mkfifo pipe",
        });
        assert.deepEqual(await stat({ path: "link/file" }), { type: "file", size: 3 });
        for (const [path, type] of Object.entries({ ".": "directory", link: "directory", pipe: "other" }))
            assert.equal((await stat({ path })).type, type);
        const listed = async () => (await listDirectory({ path: "." })).map(({ name, type }) => `${name} ${type}`);
        assert.deepEqual(await listed(), [
            "dir directory",
            "link symlink",
            "loop symlink",
            "nowhere symlink",
            "pipe other",
        ]);
        for (const path of ["link", "loop", "nowhere", "pipe", "dir/file"])
            assert.equal(await deleteFile({ path }), true, path);
        assert.deepEqual(await listed(), ["dir directory"]);
    },
);

boxed(
    "a file too large for memory is refused whole, and can be streamed",
    async (sandbox) => {
        await sandbox.run({ command: "truncate -s 2M large; truncate -s 100G sparse" });
        for (const call of ["readBinaryFile", "readTextFile"])
            await assert.rejects(sandbox[call]({ path: "large" }), { code: "EFBIG" });
        assert.equal((await textOf(await sandbox.readFile({ path: "large" }))).length, 2 << 20);
        const reader = (await sandbox.readFile({ path: "sparse" })).getReader();
        assert.equal((await reader.read()).value[0], 0);
        await reader.cancel();
    },
    { maxOutputBytes: 1 << 20 },
);

boxed("an abort or a failing stream rejects with the reason, and the old file stays", async (sandbox) => {
    const reason = new Error("enough");
    await sandbox.run({ command: "printf old >kept; truncate -s 1G /tmp/large" });
    for (const call of [...READS, "stat", "listDirectory", "deleteFile", ...Object.keys(contents())]) {
        const options = { path: "kept", content: contents()[call], abortSignal: AbortSignal.abort(reason) };
        await assert.rejects(sandbox[call](options), reason);
    }
    const failing = new ReadableStream({
        start: (queue) => queue.enqueue(Uint8Array.of(1)),
        pull: (queue) => queue.error(reason),
    });
    await assert.rejects(sandbox.writeFile({ path: "kept", content: failing }), reason);

    const controller = new AbortController();
    const abortSignal = controller.signal;
    let wasCancelled = false;
    const reading = await sandbox.readFile({ path: "/tmp/large", abortSignal });
    const stalled = new ReadableStream(
        { pull: () => void setTimeout(() => controller.abort(reason)), cancel: () => void (wasCancelled = true) },
        { highWaterMark: 0 },
    );
    await assert.rejects(sandbox.writeFile({ path: "kept", content: stalled, abortSignal }), reason);
    await assert.rejects(textOf(reading), reason);
    await eventually(() => wasCancelled);
    assert.equal((await sandbox.run({ command: "ls -A; cat kept" })).stdout, "kept\nold");
});
