"""The tool and the shell policy in real agent loops, with a model that follows a script."""

import asyncio
import base64
import logging
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import kern_sandbox as kern
from kern_sandbox.langchain import kern_code_tool, kern_execution_policy
from langchain.agents import create_agent
from langchain.agents.middleware import ShellToolMiddleware
from langchain.agents.middleware._execution import BaseExecutionPolicy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from support import Case, children, eventually, processes

logging.disable()  # LangChain logs each timeout and failed start
ASK = {"messages": [("user", "Go.")]}


class Scripted(BaseChatModel):
    """Each turn is a list of arguments for the one tool. `seen` is what the tool has told the model."""

    turns: list
    tool: str = ""
    seen: list = None
    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        self.tool = tools[0].name
        return self

    def _generate(self, messages, *_, **__):
        self.seen = [message for message in messages if isinstance(message, ToolMessage)]
        turn = self.turns.pop(0) if self.turns else []
        turn = turn() if callable(turn) else turn
        calls = [{"name": self.tool, "args": args, "id": os.urandom(4).hex()} for args in turn]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


def coding(*turns):
    return Scripted(turns=[[{"code": code} for code in turn] for turn in turns])


class CodeTool(Case):
    def test_an_analysis_goes_on_past_its_own_bug_and_an_oom(self):
        model = coding(
            ["```python\nopen('n.csv', 'w').write('1,2,3')\n```"],
            ["total", "bytearray(300 << 20)"],
            ["sum(map(int, open('n.csv').read().split(',')))"],
        )
        create_agent(model, [kern_code_tool(memory_mb=64)]).invoke(ASK)
        wrote, bug, oom, total = (message.content for message in model.seen)
        self.assertIn("n.csv", wrote)
        self.assertRegex(bug, r"(?s)^\[exited with code 1\].*NameError.*new interpreter")
        self.assertRegex(oom, r"^\[sandbox: oom\]")
        self.assertRegex(total, r"\b6\b")

    def test_an_async_agent_with_a_kernel_sees_its_chart(self):
        plot = "import matplotlib.pyplot as plt; plt.plot(a + b);"
        model = coding(["a = [1, 2]", "b = [4]"], [plot])
        asyncio.run(
            create_agent(model, [kern_code_tool(kernel=True, images=True, timeout_s=120)]).ainvoke(ASK)
        )
        _, image = model.seen[-1].content_blocks
        self.assertEqual((image["type"], image["mime_type"]), ("image", "image/png"))
        self.assertEqual(base64.b64decode(image["base64"])[:4], b"\x89PNG")

    def test_cancelling_the_agent_ends_the_box(self):
        async def cancelled():
            task = asyncio.ensure_future(create_agent(coding([self.sleep]), [tool]).ainvoke(ASK))
            while not self.sleepers():
                await asyncio.sleep(0.01)
            task.cancel()
            await asyncio.wait([task])
            while self.sleepers():
                await asyncio.sleep(0.01)

        tool = kern_code_tool(timeout_s=200)
        asyncio.run(asyncio.wait_for(cancelled(), 60))


class Shell(Case):
    def setUp(self):
        super().setUp()
        self.workspace = self.dir / 'a "work", space:é'
        self.workspace.mkdir()

    def holdings(self):
        # LangChain does not close a shell's pipes.
        return children(), list(self.private.glob("*/*")), self.sleepers()

    def talk(self, policy, *commands, **options):
        turns = [[{"command": each}] if isinstance(each, str) else each for each in commands]
        model = Scripted(turns=turns)
        shell = ShellToolMiddleware(self.workspace, execution_policy=policy, **options)
        create_agent(model, middleware=[shell]).invoke(ASK)
        return [message.content.strip() for message in model.seen]

    def after_running_out_of_memory(self, command, then):
        policy = kern_execution_policy(memory_bytes=64 << 20)
        stopped, after = self.talk(policy, command, then, env={"A": "again"})
        self.assertRegex(
            stopped, r"(?s)^partial\n\[sandbox: oom\] .*64 MiB.*raise memory_bytes.*new shell.*code: 137$"
        )
        return after

    def connect_to_the_host(self):
        """A command that prints 0 if it can."""
        server = self.use(socket.create_server(("127.0.0.1", 0)))
        return f"(: </dev/tcp/127.0.0.1/{server.getsockname()[1]}) 2>/dev/null; echo $?"

    def test_state_lasts_until_a_timeout_or_a_restart(self):
        policy = kern_execution_policy(termination_timeout=0.2)
        self.assertIsInstance(policy, BaseExecutionPolicy)

        def hang():
            policy.command_timeout = 0.5
            return [{"command": f"sleep {self.mark} & sleep {self.mark}"}]

        def go_on():
            policy.command_timeout = 30
            eventually(lambda: not self.sleepers())
            return [{"command": 'echo "[$A] $PWD $(cat d/kept)"; A=2'}]

        said = self.talk(
            policy,
            "A=1; mkdir d; cd d; echo file >kept",
            'echo "[$A] $PWD"',
            hang,
            go_on,
            [{"restart": True}],
            f'echo "[$A]"; sleep {self.mark} &',
        )
        self.assertEqual(said[1], f"[1] {self.workspace}/d")
        self.assertIn("timed out", said[2])
        self.assertEqual((said[3], said[5]), (f"[] {self.workspace} file", "[]"))
        self.assertEqual((self.workspace / "d/kept").read_text(), "file\n")

    def test_a_fault_is_reported_as_such_and_the_rest_of_the_command_is_dropped(self):
        oom = "echo kept >/tmp/a; echo too >/a; printf partial; python3 -c 'bytearray(300 << 20)'\ntouch late"
        after = self.after_running_out_of_memory(oom, "echo $A $(cat /tmp/a /a); ls")
        self.assertEqual(after, "again kept too")

    def test_the_disk_cap_stops_a_writer(self):
        write = "for i in $(seq 60); do head -c 1000000 /dev/zero >big$i; sleep 0.02; done"
        stopped, after = self.talk(kern_execution_policy(disk_mb=4), write, "rm big*; echo on")
        self.assertRegex(stopped, r"\[sandbox: disk_full\] .*disk_mb")
        self.assertEqual(after, "on")

    def test_a_forbidden_syscall_and_an_exit_are_no_timeouts_in_any_shell(self):
        forbidden = "python3 -c 'import ctypes; ctypes.CDLL(None).mount(0, 0, 0, 0, 0)'"
        for shell in "/bin/bash", "sh":
            said = self.talk(kern_execution_policy(), forbidden, "exit 3", "echo on", shell_command=shell)
            self.assertRegex(said[0], r"^\[sandbox: escape_blocked\] .*mount")
            self.assertRegex(said[1], r"(?s)^\[sandbox hint\] The shell has ended.*code: 3$")
            self.assertEqual(said[2], "on")

    def test_a_fault_between_commands_answers_the_next_one(self):
        def later():
            eventually(self.sleepers)
            (self.workspace / "go").touch()
            eventually(lambda: not self.sleepers())
            return [{"command": "touch dropped"}]

        hog = "until [ -e go ]; do sleep 0.01; done; python3 -c 'bytearray(300 << 20)'"
        policy = kern_execution_policy(memory_bytes="64m", cpus="1")
        said = self.talk(policy, f"sleep {self.mark} & ({hog}) &", later, "ls")
        self.assertRegex(said[1], r"^\[sandbox: oom\]")
        self.assertEqual(said[2], "go")

    def test_all_output_passes_and_so_does_a_long_command(self):
        policy = kern_execution_policy(max_output_lines=200_000)
        lines, size = self.talk(policy, "seq 100000", f"wc -c <<END\n{'é' * 500_000}\nEND")
        self.assertEqual((lines.split(), size), ([str(n) for n in range(1, 100_001)], "1000001"))

    def test_the_shell_gets_the_given_variables_and_nothing_else_of_the_host(self):
        os.environ["HOST_ONLY"] = "leaked"
        secret = f"secret{self.mark}"
        env = {
            "TOKEN": f" {secret} # é",
            "LINES_": f"{secret}\n'b'",
            "KERN_HOME": "/none",
            "PATH": "/usr/bin:/x",
        }

        def look():
            self.assertEqual([command for _, _, command in processes() if secret in command], [])
            return [{"command": f"ls {self.private} 2>/dev/null; {self.connect_to_the_host()}"}]

        show = 'echo "<$TOKEN|$LINES_|$KERN_HOME|$PATH|$HOST_ONLY>"'
        self.assertEqual(
            self.talk(kern_execution_policy(), show, look, env=env), [f"<{'|'.join(env.values())}|>", "1"]
        )

    def test_the_policy_sets_the_root_the_network_and_the_user(self):
        self.assertEqual(self.talk(kern_execution_policy(), "touch /new; echo $?"), ["0"])
        connect = self.connect_to_the_host()
        policy = kern_execution_policy(network_enabled=True, read_only_rootfs=True, user="1234:5")
        said = self.talk(policy, f"touch /new 2>/dev/null; echo $? $(id -u):$(id -g); {connect}")
        self.assertEqual(said, ["1 1234:5\n0"])

    def test_a_shell_that_cannot_start_says_why(self):
        for part, arguments in (
            ("memory_bytes", {"memory_bytes": 1}),
            ("pids_limit", {"pids_limit": 0}),
            ("session_timeout", {"session_timeout": 0}),
            ("egress_allow must be a list", {"egress_allow": "a.example"}),
            ("True or False", {"network_enabled": "no"}),
        ):
            self.assertRaisesRegex(kern.SandboxError, part, kern_execution_policy, **arguments)
        image = os.environ["REGISTRY"] + "/kern/small:app"
        small = kern_execution_policy(image, setup="echo made >/note", egress_allow=["a.example"])
        self.assertRaisesRegex(kern.SandboxError, "has no /bin/bash; give .* shell_command", self.talk, small)
        self.assertEqual(
            self.talk(small, "echo $(id -un) $(cat /note) ${https_proxy%:*}", shell_command="/bin/sh"),
            ["app made http://127.0.0.1"],
        )
        missing = kern_execution_policy(os.environ["REGISTRY"] + "/kern/missing")
        self.assertRaisesRegex(kern.SandboxError, "kern/missing", self.talk, missing)
        self.assertRaises(kern.MountRefused, small.spawn, workspace="/etc", env={}, command=["/bin/sh"])

    def test_the_shell_outlives_the_thread_that_spawned_it(self):
        with ThreadPoolExecutor(1) as thread:
            spawn = kern_execution_policy().spawn
            shell = thread.submit(spawn, workspace=self.workspace, env={}, command=["sh"]).result()
        self.addCleanup(shell.kill)
        self.assertEqual(os.getpgid(shell.pid), shell.pid)
        print(f"sleep {self.mark}", file=shell.stdin, flush=True)
        eventually(self.sleepers)
        self.assertIsNone(shell.poll())
        shell.kill()
        self.assertEqual((shell.poll(), shell.stdout.read(), self.sleepers()), (137, "", []))

    def test_nothing_is_left_when_the_agent_is_killed(self):
        agent = self.script(f"""
            from kern_sandbox.langchain import kern_execution_policy
            shell = kern_execution_policy().spawn(workspace={str(self.workspace)!r}, env={{}}, command=["sh"])
            print("setsid sleep {self.mark} &", file=shell.stdin, flush=True)
            input()
        """)
        eventually(self.sleepers)
        agent.kill()
        eventually(lambda: not self.sleepers() and not list(self.private.glob("*/*")))
