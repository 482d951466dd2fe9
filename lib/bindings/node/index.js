"use strict";

const { runMany } = require("./batch.js");
const { Kernel } = require("./kernel.js");
const { Process } = require("./process.js");
const { Sandbox, withSandbox } = require("./sandbox.js");
const { runCode } = require("./shelf.js");

module.exports = {
    Sandbox,
    Kernel,
    Process,
    withSandbox,
    runCode,
    runMany,
    ...require("./results.js"),
    ...require("./errors.js"),
    version: "0.1.0",
};
