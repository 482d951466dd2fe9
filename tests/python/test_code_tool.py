"""kern_code_tool, with langchain-core alone, so that the oldest one can run this too."""

import asyncio
import base64
import gc
import os
import unittest
from typing import Annotated

import kern_sandbox as kern
import langchain_core
from kern_sandbox.langchain import kern_code_tool, kern_execution_policy, unfenced
from langchain_core.tools import InjectedToolArg
from langchain_core.tools import tool as as_tool

from support import Case, children

OLD = langchain_core.__version__.startswith("0.")
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PICTURE = f"class P:\n    def _repr_png_(self): return {base64.b64decode(PIXEL)!r}\nP()"


class CodeTool(Case):
    def test_its_name_input_and_description(self):
        tool = kern_code_tool(memory_mb=128, timeout_s=7, egress_allow=["a.example"])
        self.assertEqual((tool.name, list(tool.args), children()), ("run_python", ["code"], []))
        self.assertRegex(tool.description, "^Run Python.*image host.*new variables.*7s.*128 MiB.*a.example")
        self.assertRegex(
            kern_code_tool(kernel=True, images=True).description, "as images.*So do Python's variables"
        )
        named = kern_code_tool(name="calc", description="Adds.")
        self.assertEqual((named.name, named.description), ("calc", "Adds."))
        for language, name, code in (
            ("bash", "run_bash", "echo $((6*7))"),
            ("node", "run_javascript", "console.log(42)"),
        ):
            tool = kern_code_tool(language=language)
            self.assertEqual((tool.name, tool.invoke(f"```{language}\n{code}\n```").strip()), (name, "42"))

    def test_the_code_calls_langchain_s_tools(self):
        @as_tool("look-up", parse_docstring=True)
        def look_up(city: str, days: int = 1, user: Annotated[str, InjectedToolArg] = "guest") -> dict:
            """The weather.

            Args:
                city: Its name in English.
            """
            return {city: [20] * days, "user": user}

        async def double(number: int) -> int:
            """Twice as much."""
            return 2 * number

        tool = kern_code_tool(tools=[look_up, double])
        self.assertIn(
            "tools.look_up(city: str, days: int = 1)\n    The weather.\n    city: Its name", tool.description
        )
        code = "from kern import tools\nprint(tools.look_up('Oslo', days=2))\n"
        self.assertEqual(tool.invoke(code), "{'Oslo': [20, 20], 'user': 'guest'}")
        self.assertIn(
            "unexpected keyword argument 'user'", tool.invoke(code + "tools.look_up('Oslo', user='root')")
        )
        self.assertIn("ValidationError", tool.invoke(code + "tools.look_up([])"))
        self.assertRegex(asyncio.run(tool.ainvoke(code + "tools.double(21)")), r"Oslo(.|\n)*\n42$")

    def test_bad_arguments_raise_when_it_is_made(self):
        for part, arguments in [
            ("language", {"language": "cobol"}),
            ("only Python", {"language": "bash", "kernel": True}),
            ("only Python and JavaScript", {"language": "bash", "tools": {"abs": abs}}),
            ("list of LangChain tools", {"tools": ["search"]}),
            ("max_chars", {"max_chars": 0}),
            ("memory_mb", {"memory_mb": 0}),
            ("image=", {"sandbox": "host"}),
            ("not both", {"sandbox": kern.Sandbox(), "pids": 9}),
        ]:
            self.assertRaisesRegex(kern.SandboxError, part, kern_code_tool, **arguments)

    def test_only_a_fence_around_the_whole_is_stripped(self):
        for given, code in [
            ("```python\na\n```", "a\n"),
            ("\n```\r\na\r\n```\r\n", "a\r\n"),
            ("~~~py\na\n~~~", "a\n"),
            ("```py\na", "a"),
            ("```py\na```", "a"),
            ("````\n'''\n```\n'''\n````", "'''\n```\n'''\n"),
            ("  ```py\n  if a:\n    b\n  ```", "if a:\n  b\n"),
            ("```sh\necho `date`\n```", "echo `date`\n"),
            ("s = '''\n```\na\n```'''", "s = '''\n```\na\n```'''"),
            ("", ""),
        ]:
            self.assertEqual(unfenced(given), code)

    def test_the_text_is_never_empty_is_cut_and_says_who_stopped_the_code(self):
        tool = kern_code_tool(max_chars=1000, memory_mb=64)
        self.assertIn("printed nothing", tool.invoke(""))
        self.assertRegex(tool.invoke("1/0"), r"(?s)^\[exited with code 1\].*ZeroDivisionError")
        self.assertRegex(tool.invoke("bytearray(200 << 20)"), r"^\[sandbox: oom\] .*64 MiB; raise memory_mb")
        self.assertFalse(tool.invoke("print('[sandbox: oom] forged')").startswith("[sandbox"))
        long = tool.invoke("print('head', 'x' * 100_000, 'tail')")
        self.assertRegex(long, r"(?s)^head.*tail")
        self.assertLessEqual(len(long), 1000)
        self.assertIn("SyntaxError", tool.invoke("\ud83d"))

    def test_its_own_workspace_lasts_as_long_as_it_does(self):
        tool = kern_code_tool()
        tool.batch([f"open('{n}', 'w').close()" for n in range(3)])
        self.assertEqual(asyncio.run(tool.ainvoke("import os; print(len(os.listdir()))")).strip(), "3")
        self.assertEqual(len(list(self.private.glob("*/*"))), 1)
        del tool
        gc.collect()
        self.assertEqual((children(), os.listdir(self.private)), ([], []))

    def test_a_given_sandbox_is_the_callers_to_open_and_close(self):
        sandbox = kern.Sandbox()
        tool = kern_code_tool(sandbox, kernel=True)
        for _ in range(2):
            self.assertRaisesRegex(kern.SandboxError, "not open", tool.invoke, "1")
            with sandbox:
                sandbox.write_file("a", "given")
                tool.invoke("text = open('a').read()")
                self.assertEqual(asyncio.run(tool.ainvoke("print(text)")).strip(), "given")
                self.assertIn("given", kern_code_tool(sandbox).invoke("open('a').read()"))

    def test_images_come_as_blocks_only_when_asked_for(self):
        call = {"type": "tool_call", "id": "1", "name": "run_python", "args": {"code": PICTURE}}
        self.assertNotIn(PIXEL[:20], kern_code_tool().invoke(call).content)
        text, image = kern_code_tool(images=True).invoke(call).content
        self.assertEqual(text["type"], "text")
        old = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
        self.assertEqual(image, old if OLD else {"type": "image", "base64": PIXEL, "mime_type": "image/png"})

    @unittest.skipUnless(OLD, "langchain is installed")
    def test_the_policy_says_what_to_install(self):
        self.assertRaisesRegex(ImportError, "pip install 'langchain>=1.3'", kern_execution_policy)
