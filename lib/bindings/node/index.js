"use strict";

const { Sandbox, Kernel, withSandbox } = require("./sandbox.js");
const { runCode } = require("./shelf.js");

module.exports = {
    Sandbox,
    Kernel,
    withSandbox,
    runCode,
    ...require("./results.js"),
    ...require("./errors.js"),
    version: "0.1.0",
};
