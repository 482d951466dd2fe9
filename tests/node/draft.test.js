"use strict";

const assert = require("node:assert/strict");
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const { test } = require("node:test");
const { kern, scratch, HOST, SH } = require("./support.js");

test("a project's draft is listed, shown, applied in part and discarded", async () => {
    const project = fs.realpathSync(scratch());
    fs.writeFileSync(`${project}/old`, "1\n");
    await kern.withSandbox({ project, draft: true, timeoutS: 120 }, async (sandbox) => {
        await sandbox.writeFile("new", "2\n");
        const result = await sandbox.runCode("pwd; rm old", SH);
        assert.deepEqual([result.stdout, result.deleted, sandbox.image], [`${project}\n`, ["old"], "host"]);
        assert.deepEqual(await sandbox.changes(), [
            { path: "new", size: 2, change: "created", withheld: null },
            { path: "old", size: 0, change: "deleted", withheld: null },
        ]);
        assert.match(await sandbox.diff(), /^\+2$[^]*^-1$/m);
        await sandbox.apply([]);
        assert.deepEqual(fs.readdirSync(project), ["old"]);
        await sandbox.apply(["new"]);
        fs.writeFileSync(`${project}/old`, "host\n");
        await assert.rejects(sandbox.apply(), /nothing was applied.*\n {2}old$/);
        await sandbox.discard();
        assert.deepEqual([String(await sandbox.readFile("old")), fs.readdirSync(project)], ["host\n", ["new", "old"]]);
    });
    await kern.withSandbox(HOST, (sandbox) => assert.rejects(sandbox.diff(), /draft: true/));
});

test("closing says where a draft is", () => {
    const workspace = scratch();
    const script = `require(${JSON.stringify(require.resolve("./support.js"))}).kern.withSandbox(
        ${JSON.stringify({ ...HOST, workspace, draft: true })}, (sandbox) => sandbox.writeFile("f", ""))`;
    const { stderr } = spawnSync(process.execPath, ["-e", script], { encoding: "utf8" });
    assert.match(stderr, /^kern: the draft of .* has 1 change; see kern draft diff/);
    assert.equal(spawnSync("kern", ["draft", "discard", workspace]).status, 0);
});
