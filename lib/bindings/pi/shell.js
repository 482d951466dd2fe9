// The bash tool and `!command`. pi offers both its whole environment, and neither takes it.
import { StringDecoder } from "node:string_decoder";
import { createBashToolDefinition, createPowerShellToolDefinition } from "@earendil-works/pi-coding-agent";
import { WORKSPACE } from "./box.js";

/** @import {BashOperations, ExtensionContext} from "@earendil-works/pi-coding-agent" */
/** @import {Box} from "./box.js" */

const UPDATE_MS = 100;
const LIVE_CHARS = 16_000;
/** What pi gives scripts that call the tool. */
const STRUCTURED_CHARS = 1024 * 1024;

/**
 * Shows the user the end of the output so far.
 * @param {(text: string) => void} show
 */
function liveOutput(show) {
    const decoder = new StringDecoder();
    let text = "";
    /** @type {NodeJS.Timeout | undefined} */
    let timer;
    return {
        /** @param {Buffer} piece */
        add(piece) {
            text = (text + decoder.write(piece)).slice(-LIVE_CHARS);
            timer ??= setTimeout(() => {
                timer = undefined;
                show(text);
            }, UPDATE_MS);
        },
        stop() {
            clearTimeout(timer);
            return text;
        },
    };
}

/** @param {string[]} parts */
function paragraphs(...parts) {
    return parts.filter(Boolean).join("\n\n");
}

/**
 * pi's own `execute` would send the model to a log file on the host, which no tool here can read.
 * @param {(ctx: ExtensionContext) => Box} boxFor
 * @returns {ReturnType<typeof createBashToolDefinition>}
 */
export function bashTool(boxFor) {
    const builtIn = createBashToolDefinition(WORKSPACE, { exposeSessionEnvironment: false });
    const parameters = structuredClone(builtIn.parameters);
    Object.assign(parameters.properties.timeout, {
        description: "Timeout in seconds, in place of the sandbox's",
    });
    return {
        ...builtIn,
        parameters,
        description:
            "Execute a bash command in the sandbox, starting in the project. Returns stdout and stderr. Long " +
            "output is cut to its start and end; to keep all of it, redirect it to a file. A process that is started " +
            "with & runs on; redirect its output to a file to read it later.",
        async execute(_id, { command, timeout }, signal, onUpdate, ctx) {
            const live = liveOutput((text) =>
                onUpdate?.({ content: [{ type: "text", text }], details: undefined }),
            );
            let result;
            try {
                result = await boxFor(ctx).command(command, "pi", { onData: live.add, signal, timeout });
            } catch (error) {
                throw signal?.aborted ? new Error(paragraphs(live.stop(), "Command aborted")) : error;
            } finally {
                live.stop();
            }
            const exit =
                result.exitCode && !result.fault ? `Command exited with code ${result.exitCode}` : "";
            const output = result.stdout + result.stderr;
            return {
                content: [{ type: "text", text: paragraphs(result.text || "(no output)", exit) }],
                details: undefined,
                isError: !result.success,
                structuredContent: {
                    output: output.slice(-STRUCTURED_CHARS),
                    truncated: result.truncated || output.length > STRUCTURED_CHARS,
                    exit_code: result.exitCode,
                    wall_time_seconds: Math.round(result.durationMs / 100) / 10,
                },
            };
        },
    };
}

/** Left as it is, it would run on the host. */
export function powershellTool() {
    return {
        ...createPowerShellToolDefinition(WORKSPACE),
        exposure: /** @type {const} */ ("hidden"),
        async execute() {
            throw new Error("The sandbox has no PowerShell tool; use bash.");
        },
    };
}

/**
 * @param {Box} box
 * @returns {BashOperations}
 */
export function userShell(box) {
    return {
        async exec(command, _cwd, options) {
            const result = await box.command(command, "status", options);
            if (!result.success && result.text) options.onData(Buffer.from(`\n${result.text}\n`));
            return { exitCode: result.exitCode };
        },
    };
}
