// The CommonJS module's own objects, so that instanceof holds however the package was loaded.
import kern from "./index.js";

export const {
    runCode,
    runMany,
    withSandbox,
    Sandbox,
    Kernel,
    Process,
    ExecutionResult,
    Result,
    SandboxError,
    MountRefused,
    version,
} = kern;
export default kern;
