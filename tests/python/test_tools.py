"""tools=: functions of the caller's that the code calls."""

import asyncio
import contextvars
import functools
import os
import sqlite3
import subprocess
import threading
import time

import kern_sandbox as kern

from support import Case, eventually, in_a_loop

IMPORT = "from kern import tools, ToolError\n"
REQUIRE = 'const { tools, ToolError } = require("kern");\n'
SECRET = "hush-4711"


def price(item: str, count: int = 1, *, key: str = SECRET) -> float:
    """What that many of an item cost.

    Prices are in euros.
    """
    return {"tea": 2.5}[item] * count


def echo(*args, **kwargs):
    return [args, kwargs]


def caught(call):
    return f"{IMPORT}try:\n    {call}\nexcept ToolError as error:\n    print(error)"


class Calls(Case):
    def open(self, tools, **settings):
        return self.use(kern.Sandbox(tools=tools, **{"timeout_s": 120, **settings}))

    def test_every_kind_of_box_has_them(self):
        code = IMPORT + "print(tools.price('tea', count=2))"
        for settings in {}, {"warm": False}, {"prewarm": 1}, {"persist": True}, {"isolation": "landlock"}:
            with self.subTest(**settings), kern.Sandbox(tools={"price": price}, **settings) as sandbox:
                with sandbox.kernel() as kernel:
                    results = [runs.run_code(code) for runs in (sandbox, sandbox, kernel, kernel)]
                self.assertEqual([(r.stdout, r.stderr) for r in results], [("5.0\n", "")] * 4)

    def test_a_result_lists_the_calls(self):
        result = self.open({"price": price}).run_code(
            caught("tools.price('tea', count=2); tools.price('gin')")
        )
        self.assertEqual(result.stdout, "price: KeyError: 'gin'\n")
        self.assertEqual(
            [(call.name, call.args, call.kwargs, call.error) for call in result.tool_calls],
            [("price", ["tea"], {"count": 2}, None), ("price", ["gin"], {}, "KeyError: 'gin'")],
        )

    def test_each_client_of_a_named_sandbox_has_its_own(self):
        name = f"tools-{self.mark[3:]}"
        first = self.open({"who": lambda: 1}, name=name)
        self.addCleanup(first.destroy)
        second = self.open({"who": lambda: 2, "price": price}, name=name)
        self.assertEqual(
            [s.run_code(IMPORT + "tools.who()").results[0].text for s in (first, second)], ["1", "2"]
        )
        self.assertEqual(["tools.price(" in s.description for s in (first, second)], [False, True])

    def test_one_shot_calls_that_share_a_sandbox_do_not_share_functions(self):
        results = [kern.run_code(IMPORT + "print(tools.who())", tools={"who": (n).__abs__}) for n in (1, 2)]
        self.assertEqual([result.stdout for result in results], ["1\n", "2\n"])

    def test_the_jobs_of_a_batch_have_them(self):
        results = kern.run_many(
            [f"{IMPORT}print(tools.price('tea', {n}))" for n in (2, 4)], tools={"price": price}
        )
        self.assertEqual([(r.stdout, len(r.tool_calls)) for r in results], [("5.0\n", 1), ("10.0\n", 1)])

    def test_a_call_s_own_take_the_place_of_the_sandbox_s(self):
        sandbox = self.open({"price": price})
        with sandbox.kernel() as kernel:
            kernel.run_code(IMPORT)
            self.assertEqual(kernel.run_code("print(dir(tools))", tools={"echo": echo}).stdout, "['echo']\n")
            self.assertEqual(kernel.run_code("print(dir(tools))").stdout, "['price']\n")

    def test_values_cross_unchanged(self):
        value = {
            "a\0b": ["é\n\ud800😀", 10**40, -0.0, 1e-320, None, True],
            "": {"deep": [[[]]]},
            "big": "x" * 300_000,
        }
        result = self.open({"echo": echo, "get": lambda: value}).run_code(
            IMPORT + "v = tools.get(); assert tools.echo(v, k=v) == [[v], {'k': v}]; print(ascii(v))"
        )
        self.assertEqual((result.stdout, result.stderr), (ascii(value) + "\n", ""))
        self.assertEqual(result.tool_calls[1].args, [value])

    def test_node_code_calls_them_too(self):
        sandbox = self.open({"price": price, "big": lambda: "x" * 300_000})
        body = """
            const prices = await Promise.all([...Array(100).keys()].map((n) => tools.price("tea", n)));
            const refusal = (...args) => tools.price(...args).catch((error) => error instanceof ToolError && error.message);
            console.log(prices.at(-1), (await tools.big()).length, await refusal("gin"), await refusal(NaN));
        """
        expected = "247.5 300000 price: KeyError: 'gin' price: the arguments must be JSON: NaN is not JSON\n"
        for code in (
            f"{REQUIRE}(async () => {{{body}}})();",
            REQUIRE + body,
            f'import {{ tools, ToolError }} from "kern";{body}',
        ):
            result = sandbox.run_code(code, language="node")
            self.assertEqual((result.stdout, result.stderr), (expected, ""))
        result = sandbox.run_code(REQUIRE + 'await tools.price("gin")', language="node")
        self.assertEqual((result.error.name, result.error.value), ("ToolError", "price: KeyError: 'gin'"))
        self.assertIn("__cell__.mjs:2", result.error.traceback)

    def test_text_crosses_from_node_and_back_unchanged_where_a_packet_ends_inside_a_character(self):
        code = 'const text = "aÿ€😀".repeat(30000); console.log((await tools.echo(text))[0][0] === text)'
        result = self.open({"echo": echo}).run_code(REQUIRE + code, language="node")
        self.assertEqual((result.stdout, result.tool_calls[0].args), ("true\n", ["aÿ€😀" * 30000]))

    def test_a_call_leaves_node_s_last_match_alone(self):
        code = '/(a)/.test("a"); tools.echo("é"); console.log(RegExp.$1)'
        result = self.open({"echo": echo}).run_code(REQUIRE + code, language="node")
        self.assertEqual(result.stdout, "a\n")

    def test_a_plain_function_runs_in_the_caller_s_thread(self):
        database = sqlite3.connect(":memory:")
        self.addCleanup(database.close)
        sandbox = self.open({"query": lambda sql: database.execute(sql).fetchall()})
        code = """
from concurrent.futures import ThreadPoolExecutor
print(list(ThreadPoolExecutor(50).map(lambda n: tools.query(f"select {n}")[0][0], range(500))) == list(range(500)))
"""
        result = sandbox.run_code(IMPORT + code)
        self.assertEqual((result.stdout, result.stderr, len(result.tool_calls)), ("True\n", "", 500))

    def test_coroutine_functions_run_side_by_side_under_the_blocking_api(self):
        script = self.script("""
            import asyncio
            arrived = []
            async def meet(n):
                arrived.append(n)
                while len(arrived) < 3:
                    await asyncio.sleep(0.01)
                return n
            code = "from kern import tools; import concurrent.futures as f; print(*f.ThreadPoolExecutor(3).map(tools.meet, 'abc'))"
            async def leave(n):
                sys.exit(n)
            print(kern.run_code(code, tools={"meet": leave}).error.value)
            print(kern.run_code(code, tools={"meet": meet}).stdout, end="")
        """)
        self.assertEqual(self.output_of(script), "meet: SystemExit: a\na b c\n")

    def test_a_tool_can_use_the_sandbox(self):
        sandbox = self.open({"shout": lambda text: sandbox.run(["tr", "a-z", "A-Z"], stdin=text).stdout})
        self.assertEqual(sandbox.run_code(IMPORT + "print(tools.shout('hi'))").stdout, "HI\n")

    def test_the_import_does_not_keep_later_ones_from_being_learned(self):
        sandbox = self.open({"price": price})
        code = "import sys\nfrom kern import tools\nimport decimal\nprint(list(sys.modules).index('decimal') < list(sys.modules).index('kern'))"
        eventually(lambda: sandbox.run_code(code).stdout == "True\n")

    def test_the_model_and_help_get_signatures_and_docstrings_but_no_secret(self):
        tools = {"price": price, "mine": functools.partial(price, key="other-" + SECRET, count=3)}
        sandbox = self.open(tools)
        shown = "price(item: str, count: int = 1, *, key: str = ...) -> float"
        self.assertIn(
            f"tools.{shown}\n    What that many of an item cost.\n\n    Prices are", sandbox.description
        )
        self.assertIn("tools.mine(item: str) -> float\n    What that many", sandbox.description)
        self.assertEqual(kern.Sandbox(tools=tools, timeout_s=120).description, sandbox.description)
        self.assertIn(shown, sandbox.kernel().description)
        for topic in "tools", "tools.price":
            text = sandbox.run_code(f"{IMPORT}help({topic})").stdout
            self.assertIn(shown, text)
            self.assertNotIn("kwargs", text)
            self.assertIn("Prices are in euros.", text)
            self.assertNotIn(SECRET, text + sandbox.description)

    def test_without_tools_a_model_is_not_told_to_install_a_package(self):
        text = kern.run_code(IMPORT, text=True).text
        self.assertIn("Do not install that module", text)
        self.assertNotIn("pip", text)

    def test_bad_tools_are_refused(self):
        for tools, words in (
            ([price], "must map names"),
            ({"a": 1}, "must map names"),
            ({"a-b": price}, "'a-b'"),
        ):
            with self.assertRaisesRegex(kern.SandboxError, words) as refusal:
                kern.Sandbox(tools=tools)
            self.assertEqual(refusal.exception.setting, "tools")


class Distrust(Case):
    def said(self, call, tools):
        result = kern.run_code(caught(call), tools=tools, timeout_s=120)
        self.assertEqual(result.stderr, "")
        return result.stdout.rstrip(), result.tool_calls

    def test_an_uncaught_error_has_the_code_s_traceback_and_none_of_the_host_s(self):
        result = kern.run_code(IMPORT + "tools.price('gin')", tools={"price": price})
        self.assertEqual((result.error.name, result.completed), ("ToolError", False))
        self.assertRegex(result.stderr, r"line 2(.|\n)*\nkern.ToolError: price: KeyError: 'gin'\n$")
        self.assertEqual(result.stderr.count("File "), 1)

    def test_only_the_names_that_were_given(self):
        forged = "tools.echo.__globals__['call']({!r}, (), {{}})"
        for name in "price", "__class__", "echo\0x":
            text, calls = self.said(forged.format(name), {"echo": echo})
            self.assertEqual((text, calls), (f"{name}: there is no tool of that name", []))

    def test_an_argument_that_partial_has_fixed_stays_so(self):
        text, _ = self.said("tools.echo(user='root')", {"echo": functools.partial(echo, user="guest")})
        self.assertEqual(text, "echo: TypeError: got an unexpected keyword argument 'user'")

    def test_only_json(self):
        for call in "tools.echo({1})", "tools.echo(float('nan'))", "tools.echo(b'')":
            text, calls = self.said(call, {"echo": echo})
            self.assertEqual((text[:33], calls), ("echo: the arguments must be JSON:", []))
        for value in {1}, float("inf"), b"":
            text, calls = self.said("tools.get()", {"get": functools.partial(lambda it: it, value)})
            self.assertEqual(
                (text[:28], calls[0].error[:22]), ("get: the result is not JSON:", "the result is not JSON")
            )

    def test_the_limits_on_size(self):
        for call, words in (
            ("tools.size('x' * (8 << 20))", "over 8 MiB"),
            ("tools.size('x' * (60 << 20))", "over 8 MiB"),
            ("tools.size([0] * 100_000)", "more than 100000 values"),
            ("tools.size(eval('[' * 70 + ']' * 70))", "nested more than 64 deep"),
            ("tools.size(10 ** 600)", "over 600 digits"),
            ("[tools.size('x' * (7 << 20)) for _ in range(10)]", "over 64 MiB in all"),
            ("tools.make(16 << 20)", "the result is over 16 MiB"),
            ("print(tools.size('x' * (7 << 20)), len(tools.make(15 << 20)))", "7340032 15728640"),
        ):
            self.assertIn(words, self.said(call, {"size": len, "make": lambda size: "x" * size})[0])

    def test_the_limit_on_count(self):
        text, calls = self.said("[tools.nothing() for _ in range(10_001)]", {"nothing": lambda: None})
        self.assertEqual(
            (text, len(calls)), ("nothing: a cell may call tools 10000 times, and this one has", 10_000)
        )

    def test_a_worker_process_is_told_why_it_cannot(self):
        code = "import os\nif not os.fork():\n" + "\n".join(
            " " + line for line in caught("tools.echo()").split("\n")
        )
        result = kern.run_code(code + "\nelse:\n os.wait()", tools={"echo": echo})
        self.assertIn("use threads, not processes", result.stdout)

    def test_a_client_whose_input_has_ended_does_not_hold_the_code_for_ever(self):
        line = '{"code":"from kern import tools; tools.f()","tools":{"f":{}}}'
        answer = subprocess.run(
            ["kern", "cell", "host"], input=line, capture_output=True, text=True, timeout=60, check=True
        )
        self.assertIn("f: the caller takes no tool calls now", answer.stdout)


class Time(Case):
    def test_time_in_a_tool_is_not_the_code_s(self):
        with kern.Sandbox(tools={"sleep": time.sleep}, persist=True) as lasting, lasting.kernel() as kernel:
            fresh = self.use(kern.Sandbox(tools={"sleep": time.sleep}))
            for runs in fresh, lasting, kernel:
                runs.run_code(IMPORT)
                result = runs.run_code(IMPORT + "tools.sleep(2.2); print('awake')", timeout_s=2)
                self.assertEqual((result.stdout, result.fault), ("awake\n", None))
                self.assertGreaterEqual(result.tool_calls[0].duration_ms, 2200)

    def test_the_code_s_own_time_still_runs_out(self):
        code = IMPORT + "import time\nwhile True:\n    tools.sleep(0.05); time.sleep(0.05)"
        result = kern.run_code(code, tools={"sleep": time.sleep}, timeout_s=0.5)
        self.assertEqual(result.fault.type, "timeout")
        self.assertLessEqual(len(result.tool_calls), 12)

    def test_ctrl_c_in_a_tool_ends_the_call_and_keeps_a_kernel(self):
        def interrupt():
            raise KeyboardInterrupt

        with kern.Sandbox(tools={"interrupt": interrupt, "price": price}, interrupt_grace_s=60) as sandbox:
            with self.assertRaises(KeyboardInterrupt):
                sandbox.run_code(IMPORT + f"import os; os.system('sleep {self.mark} &'); tools.interrupt()")
            self.assertEqual(self.sleepers(), [])
            with sandbox.kernel() as kernel:
                with self.assertRaises(KeyboardInterrupt):
                    kernel.run_code(IMPORT + "x = 2; tools.interrupt()")
                self.assertEqual(kernel.run_code("tools.price('tea', x)").results[0].text, "5.0")

    def test_a_tool_s_arguments_cannot_pass_for_an_interrupted_cell_s_verdict(self):
        def interrupt(**_):
            time.sleep(0.5)  # for the other threads' calls to come
            raise KeyboardInterrupt

        code = """
import threading, time
def later():
    time.sleep(0.1)
    tools.interrupt(state_lost=True)
threading.Thread(target=later).start()
tools.interrupt()
"""
        with (
            kern.Sandbox(tools={"interrupt": interrupt}, interrupt_grace_s=60) as sandbox,
            sandbox.kernel() as kernel,
        ):
            self.assertRaises(KeyboardInterrupt, kernel.run_code, IMPORT + code)
            self.assertFalse(kernel.run_code("").state_lost)

    def test_a_kernel_s_thread_that_outlives_its_cell_takes_no_later_one(self):
        code = """
import threading
errors = set()
def call_for_ever():
    while True:
        try:
            assert len(tools.big()) == 200_000
        except Exception as error:
            errors.add(type(error).__name__)
threading.Thread(target=call_for_ever, daemon=True).start()
"""
        with (
            kern.Sandbox(tools={"big": lambda: "x" * 200_000, "echo": echo}) as sandbox,
            sandbox.kernel() as kernel,
        ):
            kernel.run_code(IMPORT + code)
            for number in range(30):
                result = kernel.run_code(f"tools.echo({number})[0][0]")
                self.assertEqual((result.stderr, result.results[0].text), ("", str(number)))
            self.assertEqual(kernel.run_code("print(errors - {'ToolError'})").stdout, "set()\n")


class Awaited(Case):
    @in_a_loop
    async def test_coroutines_run_side_by_side_up_to_the_limit_and_plain_functions_one_at_a_time(self):
        user = contextvars.ContextVar("user")
        user.set("guest")
        inside, most, alone = [], [], threading.Lock()

        async def crowd(_):
            inside.append(None)
            while len(inside) < 32 and not most:
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.1)
            most.append(len(inside))
            inside.pop()
            return user.get()

        def single(_):
            was_alone = alone.acquire(False)
            time.sleep(0.005)
            alone.release()
            return was_alone and user.get()

        code = "import concurrent.futures as f\nfor tool in tools.crowd, tools.single: print(set(f.ThreadPoolExecutor(40).map(tool, range(40))))"
        async with kern.AsyncSandbox(tools={"crowd": crowd, "single": single}) as sandbox:
            result = await sandbox.run_code(IMPORT + code)
        self.assertEqual((result.stdout, max(most)), ("{'guest'}\n" * 2, 32))

    @in_a_loop
    async def test_a_cancel_ends_the_call_and_the_tool(self):
        began, ended = asyncio.Event(), asyncio.Event()

        async def hang():
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                ended.set()

        async with kern.AsyncSandbox(tools={"hang": hang}) as sandbox, sandbox.kernel() as kernel:
            for runs in sandbox, kernel:
                task = asyncio.ensure_future(runs.run_code(IMPORT + "tools.hang()"))
                await began.wait()
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)
                await ended.wait()
                began.clear(), ended.clear()
                self.assertEqual((await runs.run_code("print(1)")).stdout, "1\n")

    @in_a_loop
    async def test_a_fault_while_a_tool_runs_ends_the_call(self):
        code = "import threading, time\nthreading.Thread(target=tools.hang).start()\nwhile not tools.has_begun(): pass\nwhile True: pass"
        began = []

        async def hang():
            began.append(os.getpid())
            await asyncio.Event().wait()

        async with kern.AsyncSandbox(tools={"hang": hang, "has_begun": lambda: began}) as sandbox:
            result = await sandbox.run_code(IMPORT + code, cpu_timeout_s=1)
        self.assertEqual((result.fault.type, result.fault.setting), ("timeout", "cpu_timeout_s"))
        errors = {call.error for call in result.tool_calls if call.name == "hang"}
        self.assertEqual(errors, {"the call ended before the tool did"})
