import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createKernSandbox } from "kern-sandbox/ai";

export const HOG = "python3 -c 'kept = [bytearray(b\"x\") * (1 << 20) for _ in range(400)]'";

/** A test that gets a sandbox with those settings. */
export const boxed = (name, body, settings) =>
    test(name, async () => {
        const sandbox = await createKernSandbox({ image: "host", timeoutS: 120, ...settings });
        try {
            await body(sandbox);
        } finally {
            await sandbox.close();
        }
    });

export const textOf = (stream) => new Response(stream).text();

export const sleepers = async (sandbox) => Number((await sandbox.run({ command: "pgrep -cx sleep" })).stdout);

export async function eventually(condition) {
    for (let tries = 0; tries < 1500; tries++) {
        if (await condition()) return;
        await sleep(20);
    }
    assert.fail(`never came true: ${condition}`);
}
