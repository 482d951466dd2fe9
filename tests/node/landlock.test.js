// The package's settings and results under Landlock. landlock_work.bats runs this.
"use strict";

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { after, test } = require("node:test");
const kern = require("../../lib/bindings/node");
const { HOST, closeShared, scratch } = require("./support.js");

const LANDLOCK = { isolation: "landlock", timeoutS: 120 };

after(closeShared);

test("the setting chooses it, and the result says so", async () => {
    const result = await kern.runCode("print(sum(range(100)))", LANDLOCK);
    assert.deepEqual([result.stdout, result.isolation, result.image], ["4950\n", "landlock", "host"]);
    assert.equal((await kern.runCode("1", HOST)).isolation, "namespaces");
    assert.throws(() => new kern.Sandbox({ ...LANDLOCK, persist: true }), /persist needs a PID namespace/);
});

test("a repository needs allowGitWrites, and file calls take the path that the code sees", async () => {
    const workspace = scratch();
    execFileSync("git", ["init", "-q", workspace]);
    await assert.rejects(async () => new kern.Sandbox({ ...LANDLOCK, workspace }).open(), /allowGitWrites/);
    const sandbox = await new kern.Sandbox({ ...LANDLOCK, workspace, allowGitWrites: true }).open();
    try {
        await sandbox.writeFile(`${workspace}/a`, "one");
        const result = await sandbox.run(["sh", "-c", "git add a; git ls-files; pwd"]);
        assert.equal(result.stdout, `a\n${workspace}\n`);
        assert.equal(String(await sandbox.readFile(`${workspace}/a`)), "one");
    } finally {
        await sandbox.close();
    }
});
