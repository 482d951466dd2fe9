import type { Experimental_SandboxSession } from "ai" with { "resolution-mode": "import" };
import type { Sandbox, SandboxOptions } from "./index.js";

/** What the Vercel AI SDK takes as `experimental_sandbox`. */
export interface KernSandboxSession extends Experimental_SandboxSession, AsyncDisposable {
    /** The sandbox itself, for what the AI SDK has no word for, such as `getHost` and `diff`. */
    readonly kern: Sandbox;
    /** As the sandbox's `close()`. */
    readonly close: () => Promise<void>;
}

/** Opens a sandbox whose processes and files last until it is closed. */
export function createKernSandbox(options?: Omit<SandboxOptions, "persist">): Promise<KernSandboxSession>;
