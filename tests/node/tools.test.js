// Tools, a kernel's init and text for models. tests/python/test_tools.py has the limits, which kern-cell holds.
"use strict";

const assert = require("node:assert/strict");
const { test, after } = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");
const { kern, closeShared, HOST } = require("./support.js");

const IMPORT = "from kern import tools, ToolError\n";
const NODE = { language: "node" };

function price(item, count = 1, key = "hush-4711") {
    if (item !== "tea") throw new RangeError(`no ${item}`);
    return key && 2.5 * count;
}

after(closeShared);

test("Python and JavaScript call plain and async functions, in every kind of box", async () => {
    const tools = { price, later: async (options) => sleep(1, options) };
    for (const persist of [false, true])
        await kern.withSandbox({ ...HOST, tools, persist }, async (sandbox) => {
            for (const runs of [sandbox, await sandbox.kernel()]) {
                const result = await runs.runCode(`${IMPORT}print(tools.price("tea", 2), tools.later(a=[None]))`);
                assert.equal(result.stdout + result.stderr, "5 {'a': [None]}\n");
                assert.deepEqual(
                    result.toolCalls.map(({ name, args, kwargs, error }) => [name, args, kwargs, error]),
                    [["price", ["tea", 2], {}, null], ["later", [], { a: [null] }, null]],
                );
            }
            const code = 'import { tools } from "kern"; console.log(await tools.later({ a: await tools.price("tea") }))';
            assert.equal((await sandbox.runCode(code, NODE)).stdout, "{ a: 2.5 }\n");
        });
});

test("the jobs of a batch have them", async () => {
    const outputs = [];
    for await (const result of kern.runMany([`${IMPORT}print(tools.price("tea"))`], { ...HOST, tools: { price } }))
        outputs.push(result.stdout);
    assert.deepEqual(outputs, ["2.5\n"]);
});

test("what a tool throws crosses without its stack, and so does a result that is not JSON", async () => {
    const tools = { price, nan: () => [NaN], map: () => new Map(), text: () => Promise.reject("no"), nothing() {} };
    const code = `${IMPORT}
for name in "price", "nan", "map", "text", "nothing":
    try: print(getattr(tools, name)("gin"))
    except ToolError as error: print(error)`;
    const result = await kern.runCode(code, { ...HOST, tools });
    assert.deepEqual(result.stdout.split("\n"), [
        "price: RangeError: no gin",
        "nan: the result is not JSON: it holds NaN",
        "map: the result is not JSON: it holds a Map",
        "text: Error: no",
        "None",
        "",
    ]);
    assert.equal(result.toolCalls[0].error, "RangeError: no gin");
});

test("the description has parameters and descriptions, and no default value", () => {
    const query = { execute: () => [], description: "Runs SQL.", signature: "(sql: string) => object[]" };
    const tools = { price, query, one: (item) => item, odd: (key = `hush`.trim()) => key, bound: price.bind(null) };
    const { description } = new kern.Sandbox({ ...HOST, tools });
    for (const part of ["price(item, count?, key?)", "query(sql: string) => object[]\n    Runs SQL.", "one(item)", "odd(...)", "bound(...)"])
        assert.ok(description.includes(`\n\ntools.${part}`), `${part} in ${description}`);
    assert.ok(!description.includes("hush"));
    for (const bad of [[price], { price: 1 }, { price: null }, { "a b": price }, new Map()])
        assert.throws(() => new kern.Sandbox({ ...HOST, tools: bad }), { name: "SandboxError", setting: "tools" });
});

test("an abort ends a call whose tool hangs, and its late answer disturbs nothing", async () => {
    let control, finish;
    const hang = () => new Promise((resolve) => control.abort((finish = resolve) && new Error("enough")));
    await kern.withSandbox({ ...HOST, tools: { hang, price }, interruptGraceS: 60 }, async (sandbox) => {
        for (const runs of [sandbox, await sandbox.kernel()]) {
            control = new AbortController();
            await assert.rejects(runs.runCode(`${IMPORT}tools.hang()`, { signal: control.signal }), /enough/);
            const next = runs.runCode(`${IMPORT}print(tools.price("tea"))`);
            finish("late");
            assert.equal((await next).stdout, "2.5\n");
        }
    });
});

test("a kernel's init runs in each interpreter, and its description says that variables last", async () => {
    let runs = 0;
    await kern.withSandbox({ ...HOST, tools: { count: () => ++runs } }, async (sandbox) => {
        const kernel = await sandbox.kernel({ init: `${IMPORT}n = tools.count()`, interruptGraceS: 5 });
        assert.match(kernel.description, /So do Python's variables[^]*tools\.count\(\)/);
        assert.equal(runs, 1);
        assert.equal((await kernel.runCode("import os; os._exit(0)")).stateLost, true);
        assert.equal((await kernel.runCode("n", { text: true })).text, "[result]\n2");
        await assert.rejects(sandbox.kernel({ init: "1 / 0" }), { setting: "init", message: /ZeroDivisionError/ });
    });
});
