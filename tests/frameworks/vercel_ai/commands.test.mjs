import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import os from "node:os";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createKernSandbox } from "kern-sandbox/ai";
import { HOG, boxed, eventually, sleepers, textOf } from "./support.mjs";

boxed("run gives both streams and the exit code, from bash, with stdin at its end", async ({ run }) => {
    const result = await run({ command: "cat; words=(é b); echo ${words[0]}; echo bad >&2; exit 3" });
    assert.deepEqual(result, { exitCode: 3, stdout: "é\n", stderr: "bad\n" });
});

boxed(
    "an image without bash runs commands in sh",
    async ({ run }) => assert.equal((await run({ command: "command -v bash || echo $0" })).stdout, "sh\n"),
    { image: process.env.SMALL },
);

boxed(
    "a directory and variables hold for one command, over the sandbox's",
    async ({ run, spawn }) => {
        const command = 'echo "$PWD $A $B"; mkdir -p sub; cd sub';
        const own = { command, workingDirectory: "sub", env: { B: "own" } };
        assert.equal((await run({ command })).stdout, "/workspace a b\n");
        assert.equal((await run(own)).stdout, "/workspace/sub a own\n");
        assert.equal(await textOf((await spawn(own)).stdout), "/workspace/sub a own\n");
        assert.equal((await run({ command })).stdout, "/workspace a b\n");

        const nowhere = await run({ command, workingDirectory: "absent" });
        assert.match(nowhere.stderr, /\[sandbox: startup_failed\].*absent/);
        const unborn = await spawn({ command, workingDirectory: "absent" });
        assert.match(await textOf(unborn.stderr), /\[sandbox: startup_failed\].*absent/);
        assert.notEqual((await unborn.wait()).exitCode, 0);
    },
    { env: { A: "a", B: "b" } },
);

test("by default the code has neither the host's network, nor its files, nor its variables", async (t) => {
    const server = createServer((_, response) => response.end("reached")).listen(0, "127.0.0.1");
    t.after(() => server.close());
    await once(server, "listening");
    const folder = fs.mkdtempSync(`${os.tmpdir()}/host-`);
    t.after(() => fs.rmSync(folder, { recursive: true }));
    fs.writeFileSync(`${folder}/note`, "seen");
    process.env.OF_THE_HOST = "leaked";
    const url = `http://127.0.0.1:${server.address().port}`;
    const command = `python3 -c 'import urllib.request as r; print(r.urlopen("${url}").read())'; cat ${folder}/note /in/note; echo $OF_THE_HOST`;
    const outputs = [];
    for (const settings of [{}, { network: true, mounts: { [folder]: ["/in", "ro"] } }]) {
        const sandbox = await createKernSandbox({ image: "host", ...settings });
        outputs.push((await sandbox.run({ command })).stdout);
        await sandbox.close();
    }
    assert.deepEqual(outputs, ["\n", "b'reached'\nseen\n"]);
});

test("a bad setting is refused by its name, and so is Landlock, where no box lasts", async () => {
    await assert.rejects(createKernSandbox({ image: "host", memoryMb: -1 }), {
        name: "SandboxError",
        setting: "memoryMb",
    });
    await assert.rejects(createKernSandbox({ isolation: "landlock" }), /kern-sandbox\/ai needs .*landlock/);
});

boxed(
    "the description has the directory and the limits",
    ({ description }) => assert.match(description, /\/workspace.* 96 MiB.*no network/s),
    { memoryMb: 96 },
);

boxed(
    "a fault is named in stderr, also when little of that is asked for",
    async ({ run, spawn }) => {
        const killed = await run({ command: `echo before >&2; ${HOG}` });
        assert.equal(killed.exitCode, 137);
        assert.match(killed.stderr, /^before\n[^]*\[sandbox: oom\]/);

        const cut = await run({ command: `seq 9999 >&2; ${HOG}`, maxOutputLength: 1000 });
        assert.match(cut.stderr, /^1\n2\n[^]*\[sandbox: oom\]/);
        assert.equal(cut.stderr.length, 1000);

        const hog = await spawn({ command: HOG });
        assert.match(await textOf(hog.stderr), /\[sandbox: oom\]/);
        assert.deepEqual(await hog.wait(), { exitCode: 137 });
    },
    { memoryMb: 96 },
);

boxed(
    "run has the sandbox's deadline, and spawn has none",
    async ({ run, spawn }) => {
        const patient = await spawn({ command: "read line", stdin: true });
        const late = await run({ command: "sleep 100" });
        assert.match(late.stderr, /^\[sandbox: timeout\]/);
        assert.notEqual(late.exitCode, 0);
        await patient.stdin.getWriter().write(Buffer.from("\n"));
        assert.deepEqual(await patient.wait(), { exitCode: 0 });
    },
    { timeoutS: 1 },
);

boxed("maxOutputLength counts UTF-16 units, splits no character, and lets the command finish", async ({ run }) => {
    const result = await run({ command: "printf 'a😀😀'; printf é >&2; exit 4", maxOutputLength: 4 });
    assert.deepEqual(result, { exitCode: 4, stdout: "a😀", stderr: "é", stdoutLength: 5, stderrLength: 1 });
    for (const maxOutputLength of [0, 1.5, NaN])
        await assert.rejects(run({ command: "touch ran", maxOutputLength }), /maxOutputLength must/);
    assert.equal((await run({ command: "ls" })).stdout, "");
});

boxed(
    "output that kern has cut is said to be, and a stream has all of it",
    async ({ run, spawn }) => {
        assert.match((await run({ command: "seq 9999" })).stderr, /longer than maxOutputBytes/);
        const lines = (await textOf((await spawn({ command: "seq 9999" })).stdout)).trim().split("\n");
        assert.deepEqual(
            lines,
            Array.from({ length: 9999 }, (_, index) => `${index + 1}`),
        );
    },
    { maxOutputBytes: 1000 },
);

boxed("an abort kills the command with its children, and rejects with the reason", async (sandbox) => {
    const [controller, reason] = [new AbortController(), new Error("enough")];
    const options = { command: "setsid sleep 100 & sleep 100", abortSignal: controller.signal };
    const running = assert.rejects(sandbox.run(options), reason);
    const spawned = await sandbox.spawn(options);
    await sandbox.spawn(options); // nobody waits for this one, which must not be an unhandled rejection
    await eventually(async () => (await sleepers(sandbox)) === 6);
    controller.abort(reason);
    await running;
    await assert.rejects(spawned.wait(), reason);
    assert.equal(await textOf(spawned.stdout), "");
    await eventually(async () => (await sleepers(sandbox)) === 0);

    for (const call of [sandbox.run, sandbox.spawn])
        await assert.rejects(call({ ...options, command: "touch ran" }), reason);
    assert.equal(await sandbox.stat({ path: "ran" }), null);
});

boxed("spawn streams bytes both ways while the process runs", async ({ spawn }) => {
    const cat = await spawn({ command: "cat; echo $$ >&2; exit 5", stdin: true });
    const [writer, reader] = [cat.stdin.getWriter(), cat.stdout.getReader()];
    await writer.write(Uint8Array.of(255));
    assert.deepEqual([...(await reader.read()).value], [255]);
    await writer.close();
    assert.deepEqual([await cat.wait(), await cat.wait()], [{ exitCode: 5 }, { exitCode: 5 }]);
    assert.equal((await reader.read()).done, true);
    assert.equal(await textOf(cat.stderr), `${cat.pid}\n`);
});

boxed("without stdin: true the input is at its end, and an ended process takes none", async ({ spawn }) => {
    const cat = await spawn({ command: "cat" });
    assert.deepEqual(["stdin" in cat, await cat.wait()], [false, { exitCode: 0 }]);
    const brief = await spawn({ command: "true", stdin: true });
    await brief.wait();
    await assert.rejects(brief.stdin.getWriter().write(Uint8Array.of(1)), /has ended/);
});

boxed("kill ends the process with its children, and may be repeated", async (sandbox) => {
    const spawned = await sandbox.spawn({ command: "setsid sleep 100 & sleep 100" });
    await eventually(async () => (await sleepers(sandbox)) === 2);
    await Promise.all([spawned.kill(), spawned.kill()]);
    assert.deepEqual([await spawned.wait(), await textOf(spawned.stderr)], [{ exitCode: 137 }, ""]);
    assert.equal(await sleepers(sandbox), 0);
    await sandbox.close();
    await spawned.kill();
});

boxed("a process waits while too much is unread, until that is read or cancelled, or it is killed", async (sandbox) => {
    const command = "head -c 40000000 /dev/zero; touch flooded";
    const [read, cancelled, killed] = await Promise.all([1, 2, 3].map(() => sandbox.spawn({ command })));
    await sleep(3000);
    assert.equal(await sandbox.stat({ path: "flooded" }), null);
    await killed.kill();
    await cancelled.stdout.cancel();
    assert.equal((await textOf(read.stdout)).length, 40000000);
    const endings = await Promise.all([read, cancelled, killed].map((each) => each.wait()));
    assert.deepEqual(
        endings.map(({ exitCode }) => exitCode),
        [0, 0, 137],
    );
});

boxed("a server that was spawned is reached from a command and from the host, until close", async (sandbox) => {
    await sandbox.writeTextFile({ path: "page", content: "hello" });
    const server = await sandbox.spawn({ command: "python3 -m http.server 8000 --bind 127.0.0.1" });
    await eventually(async () => (await sandbox.run({ command: ": </dev/tcp/127.0.0.1/8000" })).exitCode === 0);
    const response = await fetch(`http://${await sandbox.kern.getHost(8000)}/page`);
    assert.equal(await response.text(), "hello");

    const { workspace } = sandbox.kern;
    await sandbox.close();
    assert.notEqual((await server.wait()).exitCode, 0);
    assert.equal(fs.existsSync(workspace), false);
    await assert.rejects(sandbox.run({ command: "true" }), /not open/);
});
