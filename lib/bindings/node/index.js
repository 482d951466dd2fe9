"use strict";

module.exports = {
    ...require("./sandbox.js"),
    ...require("./results.js"),
    ...require("./errors.js"),
    version: "0.1.0",
};
