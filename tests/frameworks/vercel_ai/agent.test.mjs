// The AI SDK sends telemetry only to an integration that has been registered, and these tests also switch it off.
import assert from "node:assert/strict";
import { ToolLoopAgent, generateText, isStepCount, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { z } from "zod";
import { HOG, boxed, eventually, sleepers } from "./support.mjs";

const tools = {
    shell: tool({
        description: ({ experimental_sandbox }) => `Runs a command. ${experimental_sandbox.description}`,
        inputSchema: z.object({ command: z.string() }),
        execute: ({ command }, { abortSignal, experimental_sandbox }) =>
            experimental_sandbox.run({ command, abortSignal }),
    }),
    write: tool({
        inputSchema: z.object({ path: z.string(), content: z.string() }),
        execute: (file, { abortSignal, experimental_sandbox }) =>
            experimental_sandbox.writeTextFile({ ...file, abortSignal }),
    }),
};

const seenBy = (prompt) => prompt.filter(({ role }) => role === "tool").map(({ content }) => content[0].output.value);

/** Settings for a model that makes those calls, and then answers with all that the tools have told it. */
function scripted(...calls) {
    const model = new MockLanguageModelV4({
        async doGenerate({ prompt }) {
            const seen = seenBy(prompt);
            const [toolName, input] = calls[seen.length] ?? [];
            const part = toolName
                ? { type: "tool-call", toolCallId: `call-${seen.length}`, toolName, input: JSON.stringify(input) }
                : { type: "text", text: JSON.stringify(seen) };
            const finishReason = { unified: toolName ? "tool-calls" : "stop" };
            return { content: [part], finishReason, usage: { inputTokens: {}, outputTokens: {} }, warnings: [] };
        },
    });
    return { model, tools, stopWhen: isStepCount(9), telemetry: { isEnabled: false } };
}

boxed(
    "an agent writes a program, runs it, and reads of a fault",
    async (sandbox) => {
        const settings = scripted(
            ["write", { path: "job.py", content: "print(6 * 7)" }],
            ["shell", { command: HOG }],
            ["shell", { command: "python3 job.py | tee answer" }],
        );
        const { text } = await new ToolLoopAgent(settings).generate({ prompt: "Go.", experimental_sandbox: sandbox });
        const [, killed, answered] = JSON.parse(text);
        assert.match(killed.stderr, /\[sandbox: oom\].*96 MiB/);
        assert.deepEqual(answered, { exitCode: 0, stdout: "42\n", stderr: "" });
        assert.equal(await sandbox.readTextFile({ path: "answer" }), "42\n");
        assert.match(settings.model.doGenerateCalls[0].tools[0].description, /no network/);
    },
    { memoryMb: 96 },
);

boxed("aborting the turn kills its command", async (sandbox) => {
    const controller = new AbortController();
    const settings = scripted(["shell", { command: "sleep 100" }]);
    const turn = generateText({
        ...settings,
        prompt: "Go.",
        experimental_sandbox: sandbox,
        abortSignal: controller.signal,
    });
    await eventually(async () => (await sleepers(sandbox)) === 1);
    controller.abort();
    await assert.rejects(turn, { name: "AbortError" });
    assert.equal(await sleepers(sandbox), 0);
});
