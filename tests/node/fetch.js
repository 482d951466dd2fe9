// usage: node fetch.js ALLOWED_PORT OTHER_PORT
// The cell runs this same Node, which must be one whose fetch can use a proxy.
"use strict";

const path = require("node:path");
const { kern, HOST } = require("./support.js");

const [allowed, other] = process.argv.slice(2);
const code = `
for (const port of [${allowed}, ${other}]) {
    console.log(await fetch(\`http://127.0.0.1:\${port}/greeting\`).then((reply) => reply.ok && reply.text(), () => false));
}`;

kern.runCode(code, {
    ...HOST,
    language: "node",
    egressAllow: [`127.0.0.1:${allowed}`],
    mounts: { [path.join(process.execPath, "../..")]: ["/node", "ro"] },
    // A loopback address would otherwise be the box's own, and pass by the proxy.
    env: { PATH: "/node/bin:/usr/bin", no_proxy: "", NO_PROXY: "" },
}).then(({ stdout, stderr, egressDenied }) => console.log(JSON.stringify([stdout, stderr, egressDenied])));
