"use strict";

class SandboxError extends Error {
    /** @param {{cause?: unknown, setting?: string | null, errno?: number | null, code?: string | null}} [options] */
    constructor(message = "", options = {}) {
        super(message, options);
        this.setting = options.setting ?? null;
        this.errno = options.errno ?? null;
        this.code = options.code ?? null;
    }
}
SandboxError.prototype.name = "SandboxError";

class MountRefused extends SandboxError {}
MountRefused.prototype.name = "MountRefused";

exports.SandboxError = SandboxError;
exports.MountRefused = MountRefused;
