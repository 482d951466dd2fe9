// npm's client goes through analysis.json, and then gets more images than its buffer would hold.
const assert = require("node:assert/strict");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

const LARGE = `
import io
from PIL import Image
class Large:
    def _repr_png_(self):
        Image.new("RGB", (1000, 1000)).save(file := io.BytesIO(), "PNG", compress_level=0)
        return file.getvalue()
for _ in range(4):
    display(Large())
`;

async function main() {
  const client = new Client({ name: "test", version: "1" });
  const errors = [];
  client.onerror = (error) => errors.push(error);
  const { KERN_HOME, KERN_OFFLINE, TMPDIR } = process.env;
  const env = { KERN_HOME, KERN_OFFLINE, TMPDIR, KERN_MCP_IMAGE: "host", KERN_MCP_MEMORY_MB: "300" };
  await client.connect(new StdioClientTransport({ command: "kern", args: ["mcp"], env }));
  assert.equal(client.getServerVersion().name, "kern-sandbox");
  assert.equal((await client.listTools()).tools.length, 5);

  for (const step of require("./analysis.json")) {
    const call = { name: step.tool, arguments: step.arguments };
    const { content, isError } = await client.callTool(call, undefined, { timeout: 200_000 });
    const { text } = content.pop();
    assert.ok(text.includes(step.has), text);
    assert.equal(isError, step.failed ?? false);
    assert.deepEqual(
      content.map((image) => image.mimeType),
      Array(step.images ?? 0).fill("image/png"),
    );
  }

  const stop = new AbortController();
  const endless = { name: "run_code", arguments: { code: "sleep 600", language: "sh", timeout_s: 600 } };
  const options = { signal: stop.signal, onprogress: () => stop.abort("enough") };
  await assert.rejects(client.callTool(endless, undefined, options), /enough/);
  await client.ping();

  const { content } = await client.callTool({ name: "run_code", arguments: { code: LARGE } });
  assert.match(content.pop().text, /image 4 is a JPEG/);
  assert.equal(content.length, 4);
  await client.close();
  assert.deepEqual(errors, []);
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
