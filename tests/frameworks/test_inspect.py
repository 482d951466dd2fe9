"""kern_sandbox.inspect_ai."""

import asyncio
import subprocess
import sys
import textwrap

import inspect_ai
import pytest
from conftest import IMAGE, eventually
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, bash_session, python, text_editor
from inspect_ai.util import (
    OutputLimitExceededError,
    SandboxEnvironmentSpec,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
)
from inspect_ai.util._sandbox import self_check
from kern_sandbox.inspect_ai import KernConfig, KernSandboxEnvironment

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("traces")]

NEED_A_SECOND_UID = "test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"


@pytest.fixture
async def make(traces):
    """Makes environments that end with the test."""
    made = {}

    async def make(image=IMAGE, **settings):
        found = await KernSandboxEnvironment.sample_init("task", KernConfig(image=image, **settings), {})
        return made.setdefault(len(made), found["default"])

    yield make
    await KernSandboxEnvironment.sample_cleanup("task", None, made, False)


@pytest.mark.parametrize("name", self_check.__all__)
async def test_suite(name, make, request):
    if name in NEED_A_SECOND_UID:
        request.applymarker(pytest.mark.xfail(reason="a box has one uid", strict=True))
    # The test image lacks ps, without which two cases could not fail.
    await getattr(self_check, name)(await make("host" if "kills" in name else IMAGE))


def scripted(*calls):
    outputs = [ModelOutput.for_tool_call("mockllm/model", name, args) for name, args in calls]
    outputs.append(ModelOutput.from_content("mockllm/model", "done"))
    for output in outputs:
        output.usage = ModelUsage()  # or Inspect would download a tokenizer
    return get_model("mockllm/model", custom_outputs=outputs, memoize=False)


@pytest.fixture
def evaluate(tmp_path):
    """Runs a task of one sample, and returns its log, as read back from the disk."""

    def evaluate(sandbox, tools, *calls, sample=None, **options):
        solver = [use_tools(tools), generate()]
        task = inspect_ai.Task(
            [sample or Sample("go", target="done")], solver=solver, scorer=includes(), sandbox=sandbox
        )
        [log] = inspect_ai.eval(task, scripted(*calls), log_dir=str(tmp_path), display="none", **options)
        return read_eval_log(log.location)

    return evaluate


def answers(log):
    assert log.status == "success", log.error
    assert log.samples[0].scores["includes"].value == "C"
    return [message for message in log.samples[0].messages if message.role == "tool"]


def spec(**settings):
    return SandboxEnvironmentSpec("kern", KernConfig(image=IMAGE, **settings))


class TestAgent:
    def test_the_command_finds_it_by_its_entry_point(self, tmp_path, monkeypatch):
        source = """
            from inspect_ai import Task, task
            from inspect_ai.dataset import Sample
            from inspect_ai.solver import solver
            from inspect_ai.util import sandbox

            @solver
            def note():
                async def solve(state, generate):
                    script = f"echo {state.sample_id} >>/notes; cat /notes /etc/kern-layer"
                    state.metadata["said"] = (await sandbox().exec(["sh", "-c", script])).stdout
                    return state
                return solve

            @task
            def each_alone():
                return Task([Sample("go") for _ in range(4)], solver=note(), sandbox="kern")
            """
        (tmp_path / "task.py").write_text(textwrap.dedent(source))
        monkeypatch.setenv("KERN_IMAGE", IMAGE)
        command = "eval task.py --model mockllm/model --display none --log-dir logs"
        subprocess.run([sys.executable, "-m", "inspect_ai", *command.split()], cwd=tmp_path, check=True)
        log = read_eval_log(*tmp_path.glob("logs/*.eval"))
        assert [each.metadata["said"] for each in log.samples] == [f"{n}\nsecond\n" for n in range(1, 5)]

    def test_a_turn_with_files_a_setup_the_editor_and_a_session(self, evaluate, traces):
        sample = Sample(
            "go",
            target="done",
            files={"/app/job.py": "print(6 * 6)"},
            setup="#!/bin/sh\necho ready >/app/state",
        )
        edit = {"command": "str_replace", "path": "/app/job.py", "old_str": "* 6", "new_str": "* 7"}
        typed = f"cd /app; WORD=kept; {traces.sleep} &"
        log = evaluate(
            ("kern", IMAGE),
            [bash(), python(), text_editor(), bash_session()],
            ("text_editor", edit),
            ("bash", {"command": "cat /app/state; python3 /app/job.py"}),
            ("python", {"code": "print(open('/app/job.py').read())"}),
            ("bash_session", {"action": "type_submit", "input": typed}),
            ("bash_session", {"action": "type_submit", "input": "echo $WORD in $PWD; jobs; touch typed"}),
            # A session answers after half a second of silence, so on a busy machine its output comes later.
            ("bash", {"command": "until [ -e /app/typed ]; do sleep 0.05; done"}),
            ("bash_session", {"action": "type_submit", "input": "true"}),
            sample=sample,
        )
        told = answers(log)
        assert [message.error for message in told] == [None] * 7
        assert (told[1].text, told[2].text) == ("ready\n42\n", "print(6 * 7)\n")
        session = told[4].text + told[6].text
        assert "kept in /app" in session and "Running" in session
        assert not traces.is_sleeping() and not traces.sandboxes()

    def test_the_model_reads_each_fault_as_what_it_is_and_goes_on(self, evaluate, traces):
        log = evaluate(
            spec(memory_mb=64, max_output_bytes=1000, tmpfs=["/scratch"]),
            [bash(timeout=3), python()],
            ("bash", {"command": f"echo begun; {traces.sleep}"}),
            ("python", {"code": "b'x' * (300 << 20)"}),
            ("python", {"code": "print('x' * 5000)"}),
            ("bash", {"command": "echo \0"}),
            ("python", {"code": "import os; print(os.path.ismount('/scratch'))"}),
        )
        late, large, long, slip, last = answers(log)
        assert (late.error.type, late.text) == ("timeout", "begun\n")
        assert "[sandbox: oom]" in large.text and "64 MiB" in large.text
        assert (long.error.type, slip.error.type, last.text) == ("limit", "parsing", "True\n")
        assert log.eval.sandbox.config.tmpfs == ["/scratch"]

    def test_a_session_that_passes_the_memory_cap_has_that_cause_in_the_log(self, evaluate):
        hog = "until [ -e go ]; do sleep 0.05; done; python3 -c 'b\"x\" * (600 << 20)'"
        log = evaluate(
            spec(memory_mb=256),
            [bash(), bash_session()],
            ("bash_session", {"action": "type_submit", "input": hog}),
            (
                "bash",
                {
                    "command": "touch go; while grep -qs 'inspect-sandbox-too[l]s' /proc/*/cmdline; do sleep 0.05; done"
                },
            ),
            ("bash", {"command": "sleep 0.5"}),
        )
        warned = [event.message.message for event in log.samples[0].events if event.event == "logger"]
        assert "was ended as oom: used more than 256 MiB" in "".join(warned)

    def test_a_sample_that_runs_out_of_time_leaves_nothing(self, evaluate, traces):
        log = evaluate(spec(), [bash()], ("bash", {"command": traces.sleep}), time_limit=2)
        assert log.samples[0].limit.type == "time"
        assert not traces.is_sleeping() and not traces.sandboxes()

    def test_a_bad_setting_or_a_missing_image_fails_the_task_with_its_cause(self, evaluate, traces):
        assert "memory_mb" in evaluate(spec(memory_mb=-1), []).error.message
        assert "absent" in evaluate(("kern", f"{IMAGE}:absent"), []).error.message
        assert not traces.sandboxes()


class TestEnvironment:
    async def test_a_cancel_ends_the_command(self, make, traces):
        running = asyncio.create_task((await make()).exec(traces.sleep.split()))
        await asyncio.to_thread(eventually, traces.is_sleeping)
        running.cancel()
        await asyncio.wait([running])
        assert not traces.is_sleeping()

    async def test_only_its_one_user_can_be_named(self, make):
        box = await make(user="nobody")
        for user in "nobody", "65534":
            assert (await box.exec(["whoami"], user=user)).stdout == "nobody\n"
        for call in (
            box.exec(["true"], user="root"),
            box.read_file("f", user="0"),
            box.write_file("f", "", user="0"),
        ):
            with pytest.raises(SandboxUserUnsupportedError):
                await call

    async def test_errors_are_those_that_inspect_knows(self, make):
        box = await make(writable=False)
        assert (await box.exec(["absent"])).returncode == 127
        assert "/absent" in (await box.exec(["true"], cwd="/absent")).stderr
        with pytest.raises(PermissionError):
            await box.write_file("/usr/file", "")
        with pytest.raises(OutputLimitExceededError):
            await box.exec(["head", "-c", "11M", "/dev/zero"])
        await box.sandbox.close()
        for call in box.exec(["true"]), box.read_file("f"):
            with pytest.raises(SandboxUnavailableError):
                await call

    async def test_by_default_nothing_of_the_hosts_is_reached(self, make, reaches_the_host, tmp_path):
        assert (await (await make()).exec(["sh", "-c", reaches_the_host])).stdout == ""
        opened = await make(network=True, env={"HOST_TOKEN": "x"}, mounts={str(tmp_path): str(tmp_path)})
        assert (await opened.exec(["sh", "-c", reaches_the_host])).stdout.split() == [
            "variable",
            "file",
            "port",
        ]
