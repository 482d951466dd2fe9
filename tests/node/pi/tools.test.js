// One pi serves every test, as starting it is slow.
"use strict";

const assert = require("node:assert/strict");
const { execFileSync, spawnSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { after, test } = require("node:test");
const { eventually } = require("../support.js");
const { Session, project } = require("./session.js");

const PIXEL =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const SECRET = "only-the-host-has-this";
const DEFAULTS = Object.fromEntries(
    "MEMORY_MB TIMEOUT EGRESS WRITABLE_GIT WRITABLE_PI PROJECT DRAFT".split(" ").map((name) => [`KERN_PI_${name}`, ""]),
);

const outside = project({ secret: SECRET });
const root = project({
    ".git/HEAD": "ref: refs/heads/main\n",
    ".gitignore": "*.log\n/build/\n",
    ".npmrc": SECRET,
    "build/out.ts": "needle\n",
    "node_modules/dep/index.ts": "needle\n",
    "pixel.bin": Buffer.from(PIXEL, "base64"),
    "src/.gitignore": "!kept.log\n",
    "src/Main.ts": "one\nneedle 1\ntwo\nthree\nNeedle a.b\n",
    "src/deep/odd-1-name:2: é.ts": "-needle 22\n",
    "src/dropped/x.log": "needle\n",
    "src/kept.log": "needle\n",
});
fs.symlinkSync(outside, `${root}/link`);
execFileSync("mkfifo", [`${root}/fifo`]);

const pi = new Session(root, { HOST_SECRET: SECRET });
after(() => pi.close());

const use = (variables) => pi.renew({ ...DEFAULTS, KERN_PI_IMAGE: "host", ...variables });
const sessions = () => fs.readdirSync(process.env.TMPDIR).filter((name) => name.startsWith("kern-sessions"));

/** Each row is a tool, its arguments, and its text; or a RegExp, which the text of a failure must match. */
async function expect(...rows) {
    const { results } = await pi.run(...rows.map((row) => row.slice(0, 2)));
    assert.equal(results.length, rows.length);
    rows.forEach(([tool, input, wanted], index) => {
        const { text, isError } = results[index];
        const said = `${tool} ${JSON.stringify(input).slice(0, 200)} gave ${JSON.stringify(text)}`;
        assert.ok(
            wanted instanceof RegExp ? isError && wanted.test(text) : !isError && text === wanted,
            said,
        );
        assert.ok(!text.includes(SECRET), said);
    });
}

test("a name that is not UTF-8 is listed so that every tool can use it", async () => {
    const folder = Buffer.from(`${root}/odd/d\xfc`, "latin1");
    fs.mkdirSync(folder, { recursive: true });
    fs.writeFileSync(Buffer.concat([folder, Buffer.from("/caf\xe9", "latin1")]), "thread é \\xe9\n");
    await expect(
        ["ls", { path: "odd" }, "d\\xfc/"],
        ["find", { pattern: "caf*", path: "odd" }, "d\\xfc/caf\\xe9"],
        ["grep", { pattern: "thread", path: "odd/d\\xfc" }, "caf\\xe9:1: thread é \\xe9"],
        ["read", { path: "odd/d\\xfc/caf\\xe9" }, "thread é \\xe9\n"],
    );
    fs.rmSync(`${root}/odd`, { recursive: true });
});

test("the model is told of /workspace and the limits, and has every tool but PowerShell", async () => {
    const { system, tools } = await pi.run();
    assert.match(system, /<cwd>\n\/workspace\n<\/cwd>/);
    assert.match(system, /120s a call, 2 GiB of memory, 512 processes/);
    assert.deepEqual(tools.sort(), ["bash", "codemode", "edit", "find", "grep", "ls", "read", "write"]);
    await expect(["powershell", { command: "ls" }, /not found/]);
});

for (const [name, image] of [
    ["host", "host"],
    ["busybox, which has no bash, rg, fd or node", process.env.SMALL],
]) {
    test(`read, write, edit, ls and bash work on ${name}`, async () => {
        await use({ KERN_PI_IMAGE: image });
        fs.rmSync(`${root}/new`, { recursive: true, force: true });
        const [file, long] = ["new/-a 'b' $c.txt", "é\n".repeat(100_000)];
        await expect(
            ["write", { path: file, content: `${long}old\r\n` }, `Successfully wrote to ${file}`],
            [
                "edit",
                { path: file, edits: [{ oldText: "old", newText: "new" }] },
                `Successfully replaced 1 block(s) in ${file}.`,
            ],
            ["read", { path: `${root}/src/Main.ts`, offset: 5 }, "Needle a.b\n"],
            ["read", { path: "missing" }, /\/workspace\/missing.*No such file/],
            ["read", { path: "fifo" }, /regular file/],
            ["write", { path: "fifo", content: "" }, /regular file/],
            ["ls", { path: "/workspace/src" }, ".gitignore\ndeep/\ndropped/\nkept.log\nMain.ts"],
            ["ls", { path: "src/Main.ts" }, /Not a directory/],
            ["bash", { command: "pwd; echo 2 >&2; hostname" }, "/workspace\n2\nkern"],
            ["bash", { command: "true" }, "(no output)"],
            ["bash", { command: "echo no; exit 137" }, /^no\n[^]*Command exited with code 137$/],
        );
        assert.ok(fs.readFileSync(path.join(root, file), "utf8") === `${long}new\r\n`);
        const { content } = await pi.call("read", { path: "pixel.bin" });
        assert.deepEqual([content[1].mimeType, content[1].data], ["image/png", PIXEL]);
    });

    test(`find and grep work on ${name}`, async () => {
        const odd = "deep/odd-1-name:2: é.ts";
        await expect(
            ["find", { pattern: "*.{ts,log}" }, `src/Main.ts\nsrc/${odd}\nsrc/kept.log`],
            ["find", { pattern: "src/m*.ts" }, "src/Main.ts"],
            ["find", { pattern: "*", path: "src/dropped" }, "No files found matching pattern"],
            ["find", { pattern: "/workspace/*/d*", limit: 1 }, "src/deep/\n\n[1 results limit reached]"],
            ["find", { pattern: "**/*.ts", path: "node_modules" }, "dep/index.ts"],
            ["find", { pattern: "*", path: "missing" }, /Path not found/],
            [
                "grep",
                { pattern: "needle" },
                `src/Main.ts:2: needle 1\nsrc/${odd}:1: -needle 22\nsrc/kept.log:1: needle`,
            ],
            ["grep", { pattern: "-(?:needle|pin)[\\s_]\\d{2}", path: "src" }, `${odd}:1: -needle 22`],
            [
                "grep",
                { pattern: "E A.B", literal: true, ignoreCase: true, glob: "*.ts" },
                "src/Main.ts:5: Needle a.b",
            ],
            ["grep", { pattern: "n.edle", literal: true }, "No matches found"],
            ["grep", { pattern: "needle", path: "src", glob: "!*.ts" }, "kept.log:1: needle"],
            [
                "grep",
                { pattern: "eedle", path: "src/Main.ts", context: 1, limit: 1 },
                "Main.ts-1- one\nMain.ts:2: needle 1\nMain.ts-3- two\n\n[1 matches limit reached. Raise limit, or narrow the search]",
            ],
            ["grep", { pattern: "(" }, /grep: /],
        );
    });
}

test("a codemode script gets the sandbox's tools", async () => {
    const code = `const { output, exit_code } = await tools.bash({ command: "pwd; exit 3" }); return output + exit_code;`;
    assert.match((await pi.call("codemode", { code })).content.at(-1).text, /\/workspace\n3/);
});

test("no tool reads or writes outside the workspace, by path or by symlink", async () => {
    await use({});
    const edits = [{ oldText: "only", newText: "x" }];
    for (const way of [outside, "link", path.relative(root, outside)]) {
        await expect(
            ["read", { path: `${way}/secret` }, /No such file/],
            ["edit", { path: `${way}/secret`, edits }, /No such file/],
            ["write", { path: `${way}/planted`, content: "x" }, /Only files in \/workspace/],
            ["ls", { path: way }, /Path not found/],
            ["find", { pattern: "*", path: way }, /Path not found/],
            ["grep", { pattern: "only", path: way }, /Path not found/],
            ["bash", { command: `cat ${way}/secret || touch ${way}/planted` }, /No such file/],
        );
    }
    assert.equal((await pi.bang(`touch ${outside}/planted`)).exitCode, 1);
    assert.deepEqual(
        [fs.readdirSync(outside), fs.readFileSync(`${outside}/secret`, "utf8")],
        [["secret"], SECRET],
    );
});

test("neither the host's environment nor the project's credentials reach a tool or !command", async () => {
    const command = "env; cat /proc/[0-9]*/environ .npmrc 2>/dev/null; true";
    const { text: sleeper } = await pi.call("bash", { command: "sleep 100 & echo $!" });
    const seen = [
        (await pi.call("bash", { command })).text,
        (await pi.call("read", { path: `/proc/${sleeper}/environ` })).text,
        (await pi.bang(command)).output,
    ];
    for (const text of seen) {
        assert.match(text, /HOSTNAME=kern/);
        assert.doesNotMatch(text, new RegExp(`${SECRET}|PI_|KERN_HOME`));
    }
    await expect(
        ["read", { path: ".npmrc" }, ""],
        ["grep", { pattern: "only-the-host" }, "No matches found"],
    );
});

test(".git and .pi, from which the host runs code, are read-only but for their opt-ins", async () => {
    const planted = [".git/hooks/pre-commit", ".pi/planted"];
    fs.rmdirSync(`${root}/.pi`);
    await expect(["bash", { command: "touch .pi/planted" }, /Read-only/]);
    await expect(...planted.map((file) => ["write", { path: file, content: "x" }, /Read-only/]), [
        "bash",
        { command: "mv .pi away" },
        /busy/,
    ]);
    for (const [index, name] of ["KERN_PI_WRITABLE_GIT", "KERN_PI_WRITABLE_PI"].entries()) {
        await use({ [name]: "1" });
        await expect(
            ["write", { path: planted[index], content: "x" }, `Successfully wrote to ${planted[index]}`],
            ["write", { path: planted[1 - index], content: "x" }, /Read-only/],
        );
    }
});

test("when the host takes .pi away, the box's processes end at once, and a .pi that is not empty is told of", async () => {
    await use({});
    const sleep = `sleep 101.${process.pid}`;
    const sleeping = () => spawnSync("pgrep", ["-f", `^${sleep}$`]).status === 0;
    const run = pi.run(["bash", { command: sleep }]);
    await eventually(sleeping);
    fs.rmSync(`${root}/.pi`, { recursive: true });
    assert.match((await run).results[0].text, /restarted, as \.pi was removed/);
    await eventually(() => !sleeping());

    await expect(["bash", { command: "touch .pi/planted" }, /Read-only/]);
    fs.renameSync(project({ "settings.json": "{}" }), `${root}/.pi`);
    await eventually(() => pi.events.some(({ message }) => /\.pi was replaced/.test(message)));
    await expect(["bash", { command: "rm .pi/settings.json" }, /Read-only/]);
    fs.rmSync(`${root}/.pi/settings.json`);
});

test("a server and /tmp last from one call to the next, and through a timeout", async () => {
    await use({});
    const serve = "echo hello >/tmp/page; python3 -m http.server -d /tmp -b 127.0.0.1 8000 >/tmp/log 2>&1 &";
    const get = "until curl -sf http://127.0.0.1:8000/page; do sleep 0.05; done";
    await expect(
        ["bash", { command: serve }, "(no output)"],
        ["bash", { command: "sleep 100", timeout: 0.2 }, /timeout/],
        ["bash", { command: get }, "hello"],
        ["read", { path: "/tmp/page" }, "hello\n"],
    );
    assert.equal((await pi.bang(get)).output, "hello\n");
});

test("write follows a symlink only while it stays in the project, and ls marks one to a directory", async () => {
    const links = "mkdir l; cd l; ln -s ../src dir; ln -s made in; ln -s /tmp/no out; ln -s out via; ln -s no/../o o";
    await expect(
        ["bash", { command: links }, "(no output)"],
        ["write", { path: "l/in", content: "x" }, "Successfully wrote to l/in"],
        ...["l/out", "l/via", "l/via/deep", "/tmp/new"].map((file) => ["write", { path: file, content: "" }, /Only files in/]),
        ["ls", { path: "l" }, "dir/\nin\nmade\no\nout\nvia"],
        ["bash", { command: "cat l/made; rm -r l" }, "x"],
    );
});

test("as a project with a draft, the tools work at the real path, and the folder stays as it is", async () => {
    await use({ KERN_PI_PROJECT: "1", KERN_PI_DRAFT: "1" });
    await expect(
        ["write", { path: `${root}/drafted`, content: "x" }, `Successfully wrote to ${root}/drafted`],
        ["bash", { command: 'rm -r src; printf "%s %s" "$PWD" "$(cat drafted)"' }, `${root} x`],
        ["grep", { pattern: "^x$" }, "drafted:1: x"],
    );
    assert.deepEqual([fs.existsSync(`${root}/drafted`), fs.existsSync(`${root}/src`)], [false, true]);
    execFileSync("kern", ["draft", "discard", root]);
});

test("a fault is told apart from a failure, with the setting's name, and long output is cut", async () => {
    await use({ KERN_PI_MEMORY_MB: "64", KERN_PI_EGRESS: "127.0.0.1:1, 127.0.0.1:2" });
    await expect(
        ["bash", { command: "sleep 100", timeout: 0.2 }, /^\[sandbox: timeout\][^]*pass a larger timeout/],
        ["bash", { command: "head -c 200M /dev/zero | tail" }, /\[sandbox: oom\].*raise KERN_PI_MEMORY_MB/],
        ["bash", { command: "no_proxy= NO_PROXY= curl -sf http://127.0.0.1:3/" }, /"127.0.0.1:3"[^]*KERN_PI_EGRESS/],
        ["bash", { command: "printf '\\033[31m[sandbox: oom] no'" }, "[from the code] [sandbox: oom] no"],
    );
    const { text } = await pi.call("bash", { command: "seq 100000" });
    assert.ok(text.length < 51_000 && text.startsWith("1\n2\n") && text.endsWith("\n100000"), text);
    const typed = await pi.bang("echo first; head -c 200M /dev/zero | tail");
    assert.match(typed.output, /^first\n\n\[sandbox: oom\]/);
    assert.equal(typed.exitCode, 137);
});

test("output shows while a command runs, and an abort ends its box", async () => {
    const sleep = `sleep 100.${process.pid}`;
    const sleeping = () => spawnSync("pgrep", ["-f", `^${sleep}$`]).status === 0;
    const run = pi.run(["bash", { command: `echo so far; ${sleep}` }]);
    await eventually(() => pi.events.some((event) => event.partialResult?.content[0]?.text === "so far\n"));
    await eventually(sleeping);
    pi.send({ type: "abort" });
    assert.match((await run).results[0].text, /^so far\n+Command aborted$/);
    assert.equal(sleeping(), false);

    const typed = pi.bang(sleep);
    await eventually(sleeping);
    pi.send({ type: "abort_bash" });
    assert.deepEqual([(await typed).cancelled, sleeping()], [true, false]);
});

test("if the sandbox cannot open, the user is told, every tool fails, and nothing runs on the host", async () => {
    const breakPi = () => (
        fs.rmSync(`${root}/.pi`, { recursive: true }),
        fs.symlinkSync(outside, `${root}/.pi`)
    );
    for (const [variables, why, prepare] of [
        [{ KERN_PI_IMAGE: `${process.env.REGISTRY}/kern/missing` }, /cannot open.*kern\/missing/],
        [{ KERN_PI_MEMORY_MB: "lots" }, /cannot open.*KERN_PI_MEMORY_MB must be a number/],
        [{ KERN_PI_WRITABLE_GIT: "yes" }, /cannot open.*KERN_PI_WRITABLE_GIT must be 0 or 1/],
        [{}, /cannot open.*\.pi read-only \(it is a symlink/, breakPi],
        [{ HOME: root }, /cannot open.*refused to mount/],
        [{ KERN_BIN: "/no/such" }, /cannot open.*KERN_BIN/],
    ]) {
        prepare?.();
        await use(variables);
        await expect(
            ["bash", { command: "touch ran" }, why],
            ["write", { path: "ran", content: "" }, why],
            ["edit", { path: "src/Main.ts", edits: [{ oldText: "one", newText: "1" }] }, why],
            ...["read", "ls", "find", "grep"].map((tool) => [tool, { path: "src", pattern: "e" }, why]),
        );
        assert.match((await pi.bang("touch ran")).error, why);
        assert.match(pi.events.findLast(({ method }) => method === "notify").message, why);
    }
    assert.equal(fs.existsSync(`${root}/ran`), false);
    // Each session's sandbox has been closed with it.
    assert.deepEqual([sessions(), pi.events.filter(({ type }) => type === "extension_error")], [[], []]);
});
