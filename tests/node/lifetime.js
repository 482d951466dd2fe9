// usage: node lifetime.js SCENARIO [SECONDS]
// Programs that end in one way or another without closing their sandbox, for tests/node.bats to look at what is left.
"use strict";

const { once } = require("node:events");
const { Worker, isMainThread } = require("node:worker_threads");
const { kern, HOST, cells, underWay } = require("./support.js");

const [scenario, seconds] = process.argv.slice(2);

/** With a prewarmed box, idle connections, and a kernel. */
async function used() {
    const sandbox = await new kern.Sandbox({ ...HOST, prewarm: 1 }).open();
    const kernel = await sandbox.kernel();
    await Promise.all([sandbox.run(["true"]), sandbox.run(["true"]), kernel.runCode("1")]);
    return sandbox;
}

function sleepIn(sandbox) {
    return underWay((onStdout) => sandbox.run(["sh", "-c", `echo; exec sleep ${seconds}`], { onStdout }));
}

const scenarios = {
    async idle() {
        await used();
        console.log("done");
    },
    // Only the awaited process holds the event loop, and not one whose wait has timed out.
    async background() {
        const sandbox = await new kern.Sandbox({ ...HOST, persist: true }).open();
        await sandbox.start(["sleep", seconds]);
        await (await sandbox.start(["sleep", seconds])).wait(0.01).catch(() => {});
        const brief = await sandbox.start(["sh", "-c", "sleep 0.2; printf done"]);
        console.log((await brief.wait()).stdout);
    },
    async exit() {
        await sleepIn(await used());
        console.log("done");
        process.exit(0);
    },
    async kill() {
        await sleepIn(await used());
        console.log("done");
        process.kill(process.pid, "SIGKILL");
    },
    // Its first kern-cell has been replaced, and the second is dead.
    async orphan() {
        const sandbox = await used();
        process.kill(cells()[0], "SIGKILL");
        const { call } = await sleepIn(sandbox);
        process.kill(cells()[0], "SIGKILL");
        await call;
        console.log("done");
    },
    async worker() {
        if (!isMainThread) return sleepIn(await used()).then(() => process.exit(0));
        await once(new Worker(__filename, { argv: process.argv.slice(2) }), "exit");
        console.log("done");
        setTimeout(() => {}, 60_000);
    },
    // It leads a process group, which it signals as a terminal does.
    async interrupt() {
        await kern.withSandbox(HOST, async (sandbox) => {
            process.on("SIGINT", () => sandbox.writeFile("go", ""));
            const result = await sandbox.runCode("echo; until [ -e go ]; do sleep 0.02; done", {
                language: "sh",
                onStdout: () => process.kill(-process.pid, "SIGINT"),
            });
            console.log(result.success ? "done" : result);
        });
    },
};

scenarios[scenario]();
