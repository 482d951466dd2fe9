"use strict";

const { SandboxError, MountRefused } = require("./errors.js");
const { ExecutionResult, Result } = require("./results.js");
const { Sandbox, Kernel, runCode, withSandbox } = require("./sandbox.js");

const version = "0.1.0";

module.exports = {
    runCode,
    withSandbox,
    Sandbox,
    Kernel,
    ExecutionResult,
    Result,
    SandboxError,
    MountRefused,
    version,
};
