"use strict";

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { beforeEach, test } = require("node:test");
const { kern, closeShared, HOST, SH, scratch, cells, withEnv } = require("./support.js");

beforeEach(closeShared);

const { Sandbox, SandboxError, MountRefused } = kern;
const BINDING = path.join(__dirname, "../../lib/bindings/node");
const BINARY = execFileSync("sh", ["-c", "command -v kern"], { encoding: "utf8" }).trim();

test("require and import give the same objects, and every version is the binary's", async () => {
    const { default: whole, ...named } = await import("../../lib/bindings/node/index.mjs");
    assert.equal(whole, kern);
    assert.deepEqual(named, kern);
    assert.equal(
        Object.keys(kern).sort().join(" "),
        "ExecutionResult Kernel MountRefused Process Result Sandbox SandboxError runCode runMany version withSandbox",
    );
    assert.equal(execFileSync("kern", ["--version"], { encoding: "utf8" }), `kern ${kern.version}\n`);
    assert.equal(require("../../lib/bindings/pi/package.json").version, kern.version);
});

test("the constructor throws on a bad option, under its name in Node, and makes nothing", () => {
    const workspace = path.join(scratch(), "new");
    for (const [options, message] of [
        [{ memoryMb: -1 }, /^memoryMb must be a number above 0/],
        [{ memoryMb: "128" }, /^memoryMb must be a number/],
        [{ memoryMb: NaN }, /^memoryMb cannot be or hold NaN/],
        [{ diskMb: Infinity }, /^diskMb cannot be or hold Infinity/],
        [{ pids: 10n }, /^pids cannot be or hold a BigInt/],
        [{ cpus: () => 1 }, /^cpus cannot be or hold a Function/],
        [{ tmpfs: { "/a": NaN } }, /^tmpfs cannot be or hold NaN/],
        [{ env: new Map([["A", "b"]]) }, /^env cannot be or hold a Map/],
        [{ timeoutS: null }, /^timeoutS must be a number of seconds above 0/],
        [{ network: true, egressAllow: ["example.com"] }, /egressAllow and network/],
        [{ securityProfile: "trusted" }, /^securityProfile can only be/],
        [{ memory_mb: 128 }, /^unknown option memory_mb; did you mean memoryMb/],
        [{ timeout: 5 }, /^unknown setting 'timeout'; did you mean timeoutS\?/],
        [{ maxOutput: 5 }, /^unknown setting 'maxOutput'; did you mean maxOutputBytes\?/],
        [{ onOutput() {} }, /onOutput/],
        [{ kernel: true }, /^unknown option kernel/],
        [{ camelCase: false }, /^unknown option camelCase/],
        [{ concurrency: 0 }, /^concurrency must be/],
        [{ onStdout: "yes" }, /^onStdout must be a function/],
        [{ signal: new AbortController() }, /^signal must be an AbortSignal/],
        [{ pids: 0, names: { pids: "MY_PIDS" } }, /^MY_PIDS must be/],
    ]) {
        assert.throws(() => new Sandbox({ ...HOST, workspace, ...options }), {
            name: "SandboxError",
            message,
        });
    }
    assert.throws(() => new Sandbox("host"), /the options must be an object/);
    assert.throws(
        () => new Sandbox({ ...HOST, mounts: { "/etc": ["/data", "ro"] } }),
        (error) =>
            error instanceof MountRefused && error instanceof SandboxError && error.name === "MountRefused",
    );
    new Sandbox({ ...HOST, workspace });
    assert.equal(fs.existsSync(workspace), false);
});

test("an error has the setting that it concerns, whatever messages call that", async () => {
    for (const [options, setting] of [
        [{ memoryMb: -1 }, "memoryMb"],
        [{ diskMb: NaN }, "diskMb"],
        [{ maxOutputBytes: "x", names: { maxOutputBytes: "MY_OUTPUT" } }, "maxOutputBytes"],
        [{ onStdout: 1 }, null],
    ]) {
        assert.throws(() => new Sandbox({ ...HOST, ...options }), { name: "SandboxError", setting });
    }
    await kern.withSandbox({ ...HOST, names: { pids: "MY_PIDS" } }, async (sandbox) => {
        await assert.rejects(sandbox.run(["true"], { timeoutS: 0 }), { setting: "timeoutS" });
        await assert.rejects(sandbox.readFile("missing"), { setting: null });
        const { fault } = await sandbox.runCode("bytearray(b'x') * (600 << 20)");
        assert.deepEqual([fault.setting, /memoryMb/.test(fault.message)], ["memoryMb", true]);
    });
});

test("every setting of the types is one of kern-cell's, and has a value in every sandbox", () => {
    const [, declared] = fs
        .readFileSync(`${BINDING}/index.d.ts`, "utf8")
        .match(/interface Settings {(.*?)\n}/s);
    const attributes = Object.getOwnPropertyNames(new Sandbox()).filter((name) => name !== "description");
    assert.deepEqual(attributes.sort(), declared.match(/(?<=^ {4})\w+/gm).sort());
});

test("the one-shot calls reject what the constructor throws, and leave no process", async () => {
    await assert.rejects(kern.runCode("1", { ...HOST, memoryMb: 0 }), /memoryMb must be/);
    await assert.rejects(kern.runCode("1", { ...HOST, lang: "sh" }), /unknown.*lang\b/);
    await assert.rejects(kern.withSandbox({ ...HOST, workspace: "/etc" }, assert.fail), MountRefused);
    await assert.rejects(kern.withSandbox(HOST), /needs a function/);
    assert.deepEqual(cells(), []);
});

test("each setting is an attribute, and the defaults shown are those that kern-cell applies", () => {
    const plain = withEnv({ KERN_IMAGE: undefined }, () => new Sandbox());
    assert.equal(plain.image, "python:3.12-slim");
    assert.equal(withEnv({ KERN_IMAGE: "host" }, () => new Sandbox()).image, "host");
    const { image, memoryMb, cpus, pids, diskMb, timeoutS, network } = plain;
    assert.deepEqual([memoryMb, cpus, pids, diskMb, timeoutS, network], [512, null, 256, 4096, 30, false]);
    assert.deepEqual(
        [plain.concurrency, plain.workspace, plain.env, plain.onStdout],
        [null, null, null, null],
    );
    assert.deepEqual([plain.maxOutputBytes, plain.preload, plain.args], [64 << 20, [], []]);
    const spelled = new Sandbox({ image, memoryMb, cpus, pids, diskMb, timeoutS, network });
    assert.equal(spelled.description, plain.description);

    const other = new Sandbox({ memoryMb: null, pids: undefined, env: { my_Name: "x" } });
    assert.deepEqual([other.memoryMb, other.pids, other.env], [null, 256, { my_Name: "x" }]);
    assert.match(plain.description, /512 MiB/);
    assert.doesNotMatch(other.description, /512 MiB/);
    assert.throws(() => (other.memoryMb = 1), TypeError);
});

test("a bad call rejects, and the next is served", async () => {
    await kern.withSandbox(HOST, async (sandbox) => {
        for (const [call, message] of [
            [() => sandbox.runCode("1", { timeoutS: NaN }), /^timeoutS cannot be or hold NaN/],
            [() => sandbox.runCode("1", { timeoutS: 0 }), /^timeoutS must be/],
            [() => sandbox.runCode("1", { timeout: 1 }), /did you mean timeoutS/],
            [() => sandbox.runCode("1", { language: "cobol" }), /cobol/],
            [() => sandbox.runCode(Buffer.from("1")), /^code cannot be/],
            [() => sandbox.runCode(), /code/],
            [() => sandbox.run("ls -l"), /argv/],
            [() => sandbox.run([]), /argv/],
            [() => sandbox.kernel({ timeoutS: -1 }), /^timeoutS must be/],
            [() => sandbox.writeFile("a", 5), /^data must be/],
            [() => sandbox.run(["cat"], { stdin: ["a"] }), /^stdin must be/],
            [() => sandbox.readFile("a\0b"), /^path must be/],
            [() => sandbox.readFile("a", { maxBytes: -1 }), /^maxBytes must be/],
            [() => sandbox.listFiles(null), /^subdir must be/],
        ]) {
            await assert.rejects(call, { name: "SandboxError", message });
        }
        assert.equal((await sandbox.runCode("echo next", SH)).stdout, "next\n");
        assert.equal(cells().length, 1);
    });
});

test("relative paths are those of the moment of opening, and later changes to the options count for nothing", async () => {
    const [before, directory] = [process.cwd(), scratch()];
    fs.mkdirSync(`${directory}/data`);
    fs.writeFileSync(`${directory}/data/file`, "mounted");
    process.chdir(directory);
    const options = { ...HOST, workspace: "work", mounts: { data: ["/data", "ro"] }, env: { A: "first" } };
    const sandbox = await new Sandbox(options).open();
    process.chdir(before);
    options.env.A = "second";
    const both = await Promise.all(
        [1, 2].map(() => sandbox.runCode("cat /data/file; echo $A; touch made", SH)),
    );
    assert.deepEqual(
        both.map(({ stdout }) => stdout),
        ["mountedfirst\n", "mountedfirst\n"],
    );
    await sandbox.close();
    assert.deepEqual(fs.readdirSync(`${directory}/work`), ["made"]);
});

test("the binary is KERN_BIN, else the package's own, else the one on PATH", () => {
    const [copy, log] = [scratch(), path.join(scratch(), "log")];
    for (const name of fs.readdirSync(BINDING).filter((each) => each.endsWith(".js"))) {
        fs.copyFileSync(path.join(BINDING, name), path.join(copy, name));
    }
    const open = (variables) => withEnv(variables, () => new (require(copy).Sandbox)(HOST));
    assert.throws(
        () => open({ PATH: copy }),
        /no binary for \w+ and none is on PATH; install kern, or set KERN_BIN/,
    );

    fs.mkdirSync(`${copy}/bin`);
    for (const file of [`${copy}/bin/kern-${process.arch}`, `${copy}/named`]) {
        const script = `#!/bin/sh\necho "\${0##*/} $KERN_PREFER_INSTALLED" >>${log}\nexec ${BINARY} "$@"\n`;
        fs.writeFileSync(file, script, { mode: 0o755 });
    }
    open({});
    open({ KERN_BIN: `${copy}/named` });
    assert.equal(fs.readFileSync(log, "utf8"), `kern-${process.arch} 1\nnamed \n`);
    assert.throws(() => open({ KERN_BIN: "/no/such" }), /KERN_BIN names \/no\/such, which does not exist/);
    assert.throws(() => open({ KERN_BIN: log }), /cannot start kern: .*EACCES/);
});

test("a binary that is missing or is not kern rejects the opening", async () => {
    for (const [KERN_BIN, message] of [
        ["/no/such", /KERN_BIN names/],
        ["/bin/false", /kern-cell exited with 1/],
        ["/bin/true", /kern-cell ended early/],
        ["/usr/bin/yes", /sent what is no event, so check KERN_BIN: cell/],
    ]) {
        await assert.rejects(
            withEnv({ KERN_BIN }, () => kern.runCode("1", HOST)),
            { name: "SandboxError", message },
        );
    }
});

test("a binary that speaks another protocol is told apart from a bad setting", async () => {
    const KERN_BIN = path.join(scratch(), "other");
    for (const [answer, theirs] of [
        [{ event: "error", kind: "usage", message: "unknown setting protocol" }, "an older one"],
        [{ event: "ready", image: "host" }, "an older one"],
        [{ event: "error", kind: "protocol", message: "no", protocol: 3 }, "3"],
    ]) {
        const script = `#!/bin/sh\nread -r line\necho '${JSON.stringify(answer)}'\ncat >/dev/null\n`;
        fs.writeFileSync(KERN_BIN, script, { mode: 0o755 });
        const message = new RegExp(`speaks protocol 2, but ${KERN_BIN} speaks ${theirs}; .*KERN_BIN`);
        assert.throws(() => withEnv({ KERN_BIN }, () => new Sandbox(HOST)), { message });
        await assert.rejects(
            withEnv({ KERN_BIN }, () => kern.runCode("1", HOST)),
            { message },
        );
    }
});

test("off Linux the package loads, and a call says what is needed", () => {
    const script = `Object.defineProperty(process, "platform", { value: process.argv[1] });
        require(process.argv[2]).runCode("1").catch((error) => console.log(error.name, error.message));`;
    const on = (platform) =>
        execFileSync(process.execPath, ["-e", script, platform, BINDING], { encoding: "utf8" });
    assert.match(on("win32"), /^SandboxError kern needs Linux.*WSL2/);
    assert.match(on("darwin"), /^SandboxError kern needs Linux.*virtual machine/);
});
