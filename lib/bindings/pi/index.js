// Replaces pi's file and shell tools, and `!command`. Nothing here leads back to the host's: if the sandbox cannot
// open, each call fails and says why.
import { Box } from "./box.js";
import { editTool, lsTool, readTool, writeTool } from "./files.js";
import { findTool, grepTool } from "./search.js";
import { bashTool, powershellTool, userShell } from "./shell.js";

/** @import {ExtensionAPI, ExtensionContext, ToolDefinition} from "@earendil-works/pi-coding-agent" */

/** @param {ExtensionAPI} pi */
export default function kern(pi) {
    /** @type {Box | undefined} */
    let current;

    /** @param {ExtensionContext} ctx */
    function boxFor(ctx) {
        // The context goes stale with its session, and the box may still have something to say.
        const { ui } = ctx;
        return (current ??= new Box(
            ctx.cwd,
            (status) => ui.setStatus("kern", `kern: ${status}`),
            (warning) => ui.notify(warning, "warning"),
        ));
    }

    /** @type {((boxFor: (ctx: ExtensionContext) => Box) => ToolDefinition<any, any, any>)[]} */
    const tools = [readTool, writeTool, editTool, lsTool, findTool, grepTool, bashTool, powershellTool];
    // Which tools are on stays the choice of pi's settings, which go by name.
    for (const tool of tools) pi.registerTool({ ...tool(boxFor), defaultActive: false });

    pi.on("user_bash", (_event, ctx) => ({ operations: userShell(boxFor(ctx)) }));

    pi.on("session_start", (_event, ctx) => {
        const [box, { ui }] = [boxFor(ctx), ctx];
        box.open().catch((error) => box === current && ui.notify(error.message, "error"));
    });

    pi.on("before_agent_start", ({ systemPromptOptions: prompt }, ctx) => {
        const box = boxFor(ctx);
        const guide = `Your tools run in a sandbox, where the project is ${box.workspace}. Each command is one call.`;
        prompt.cwd = box.workspace;
        prompt.sections.sandbox = `${guide}\n${box.describe()}`;
    });

    pi.on("session_shutdown", async () => {
        const box = current;
        current = undefined;
        await box?.close();
    });
}
