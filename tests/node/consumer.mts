// Compiled against the package's types, as it is and as CommonJS, and then run.
import { createReadStream, existsSync } from "node:fs";
import { MountRefused, Sandbox, SandboxError, runCode, runMany, version, withSandbox } from "kern-sandbox";
import type { ExecutionResult, FaultType, FileEntry, FileInfo, Process, SandboxInfo, SandboxOptions } from "kern-sandbox";

const options: SandboxOptions = {
    image: "host",
    timeoutS: 120,
    memoryMb: null,
    concurrency: 2,
    mounts: { ".": ["/src", "ro"] },
    isolation: "namespaces",
    allowGitWrites: false,
};

async function main(): Promise<void> {
    let workspace: string | null;
    {
        await using sandbox = await new Sandbox(options).open();
        await using kernel = await sandbox.kernel({ timeoutS: 120 });
        const result: ExecutionResult = await kernel.runCode("6 * 7", {
            onStdout: (data) => data.readUInt8(0),
        });
        const fault: FaultType | undefined = result.fault?.type;
        const isolation: "namespaces" | "landlock" | null = result.isolation;
        const png: Buffer | null = result.results[0].png;
        const files: FileInfo[] = await sandbox.listFiles();
        await sandbox.writeFile("source", createReadStream("consumer.mts"));
        await sandbox.snapshotAsync("saved.tar.gz");
        workspace = sandbox.workspace;
        console.log(result.results[0].text, fault, png, files.length, typeof version);
    }
    const code: number = await withSandbox(
        options,
        async (sandbox) => (await sandbox.run(["false"])).exitCode,
    );
    const error: SandboxError = new MountRefused("no");
    console.log(existsSync(workspace!), code, error.name);
}

export async function lasting(): Promise<[string, Buffer, number | null, string | null]> {
    const [{ name }]: SandboxInfo[] = await Sandbox.list();
    await using sandbox = await Sandbox.connect(name);
    const entries: FileEntry[] = [await sandbox.stat("."), ...(await sandbox.listDir())];
    const shell: Process = await sandbox.start(["sh"], { pty: [100, 30], cwd: entries[0].path, env: { A: 1 } });
    await shell.kill("SIGTERM");
    const { stdoutBytes } = await shell.wait(5);
    return [await sandbox.getHost(80), stdoutBytes, shell.poll(), new SandboxError().code];
}

export async function* batch(signal: AbortSignal): AsyncIterable<[number | null, Buffer | undefined]> {
    const jobs = ["1", { id: 1, argv: ["cp", "a", "b"], files: { a: "text" }, collect: ["b"], env: { A: "a" } }];
    for await (const { id, collected } of runMany(jobs, { workers: 2, progress: true, memoryMb: 64, signal }))
        yield [id, collected.b];
}

export async function mistakes(sandbox: Sandbox): Promise<void> {
    // @ts-expect-error
    runMany([{ code: "1", argv: ["true"] }]);
    // @ts-expect-error
    runMany(["1"], { workspace: "." });
    // @ts-expect-error
    await runCode("1", { persist: true });
    // @ts-expect-error
    (await sandbox.kernel()).runCode("1", { cwd: "/" });
    // @ts-expect-error
    await runCode("1", { memory_mb: 128 });
    // @ts-expect-error
    await runCode("1", { language: "cobol" });
    // @ts-expect-error
    new Sandbox({ timeoutS: null });
    // @ts-expect-error
    await sandbox.run("ls -l");
    // @ts-expect-error
    (await sandbox.runCode("1")).fault.type;
    // @ts-expect-error
    (await sandbox.kernel()).runCode("1", { stdin: "" });
    // @ts-expect-error
    sandbox.memoryMb = 1;
}

main();
