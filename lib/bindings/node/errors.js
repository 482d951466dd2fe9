"use strict";

class SandboxError extends Error {
    constructor(message = "", /** @type {{cause?: unknown, setting?: string | null}} */ options = {}) {
        super(message, options);
        this.setting = options.setting ?? null;
    }
}
SandboxError.prototype.name = "SandboxError";

class MountRefused extends SandboxError {}
MountRefused.prototype.name = "MountRefused";

exports.SandboxError = SandboxError;
exports.MountRefused = MountRefused;
