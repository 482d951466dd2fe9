import type { Experimental_SandboxSession, generateText } from "ai";
import { Sandbox } from "kern-sandbox";
import { createKernSandbox } from "kern-sandbox/ai";

async function main() {
    await using sandbox = await createKernSandbox({ image: "host", memoryMb: 128 });
    const options: Pick<Parameters<typeof generateText>[0], "experimental_sandbox"> = { experimental_sandbox: sandbox };
    const session: Experimental_SandboxSession = options.experimental_sandbox!;
    const cat = await session.spawn({ command: "cat >note", stdin: true });
    await new Blob(["hello"]).stream().pipeTo(cat.stdin);
    await cat.wait();
    console.log(await sandbox.readTextFile({ path: "note" }), sandbox.kern instanceof Sandbox);
}

export async function refused() {
    // @ts-expect-error a misspelt setting
    const sandbox = await createKernSandbox({ memory: 128 });
    // @ts-expect-error a command is a string
    await sandbox.run({ command: ["true"] });
}

void main();
