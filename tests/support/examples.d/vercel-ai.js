// The `model` of the Vercel AI SDK's example. It asks the shell for 6 * 7, and answers with the output.
globalThis.model = {
    specificationVersion: "v4",
    provider: "scripted",
    modelId: "scripted",
    async doGenerate({ prompt }) {
        const { output } = prompt.at(-1).content[0];
        const input = JSON.stringify({ command: "echo $((6 * 7))" });
        const call = { type: "tool-call", toolCallId: "1", toolName: "shell", input };
        return {
            content: [output ? { type: "text", text: output.value.stdout } : call],
            finishReason: { unified: output ? "stop" : "tool-calls" },
            usage: { inputTokens: {}, outputTokens: {} },
            warnings: [],
        };
    },
};
