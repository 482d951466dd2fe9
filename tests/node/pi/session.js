// The real pi, with kern-pi and the scripted model, driven through its RPC mode.
"use strict";

const { spawn } = require("node:child_process");
const { EventEmitter, once } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const { scratch } = require("../support.js");

const PI = path.join(process.env.TOOLS, "pi/node_modules/.bin/pi");
const PACKAGE = path.join(__dirname, "../../../lib/bindings/pi");
const EVERY_TOOL = ["--tools", "read,write,edit,ls,find,grep,bash,powershell,codemode"];

/** A new directory with these files. */
function project(files = {}) {
    const directory = scratch();
    for (const [name, content] of Object.entries(files)) {
        fs.mkdirSync(path.dirname(path.join(directory, name)), { recursive: true });
        fs.writeFileSync(path.join(directory, name), content);
    }
    return directory;
}

class Session extends EventEmitter {
    /** Everything that pi has printed. */
    events = [];
    #child;
    #gone;

    constructor(cwd, env = {}, args = ["-e", PACKAGE, ...EVERY_TOOL]) {
        super();
        const fixed = [
            "--mode",
            "rpc",
            "--no-session",
            "-e",
            `${__dirname}/model.mjs`,
            "--model",
            "faux/scripted",
        ];
        this.#child = spawn(process.execPath, [PI, ...fixed, ...args], {
            cwd,
            env: { ...process.env, HOME: scratch(), PI_OFFLINE: "1", KERN_PI_IMAGE: "host", ...env },
            stdio: ["pipe", "pipe", "inherit"],
        });
        this.#gone = once(this.#child, "close");
        let partial = "";
        this.#child.stdout.setEncoding("utf8").on("data", (text) => {
            const lines = (partial + text).split("\n");
            partial = lines.pop();
            for (const event of lines.map((line) => JSON.parse(line))) {
                this.events.push(event);
                this.emit(event.type === "response" ? `${event.command} response` : event.type, event);
            }
        });
    }

    send(command) {
        this.#child.stdin.write(`${JSON.stringify(command)}\n`);
    }

    async next(name) {
        const ended = this.#gone.then(() => Promise.reject(new Error(`pi ended before ${name}`)));
        return (await Promise.race([once(this, name), ended]))[0];
    }

    /** One run of the agent. Resolves to the tools' results and what the model was sent. */
    async run(...calls) {
        const start = this.events.length;
        this.send({ type: "prompt", message: JSON.stringify(calls) });
        await this.next("agent_settled");
        const messages = this.events
            .slice(start)
            .flatMap((event) => (event.type === "message_end" ? event.message : []));
        const results = messages
            .filter(({ role }) => role === "toolResult")
            .map(({ content, isError, details }) => ({ text: content[0].text, content, isError, details }));
        return { results, ...JSON.parse(messages.at(-1).content[0]?.text ?? "{}") };
    }

    async call(tool, input) {
        return (await this.run([tool, input])).results[0];
    }

    /** What the user types as !command. */
    async bang(command) {
        this.send({ type: "bash", command });
        const response = await this.next("bash response");
        return response.data ?? response;
    }

    /** A new session in the same pi, which reads its settings again. */
    async renew(variables) {
        this.send({ type: "prompt", message: `/env ${JSON.stringify(variables)}` });
        await this.next("prompt response");
        this.send({ type: "new_session" });
        await this.next("new_session response");
    }

    async close() {
        this.#child.stdin.end();
        await this.#gone;
    }
}

module.exports = { Session, project };
