"""Fails each system call of a run's set-up in turn, in every process of kern's.

The program must then not start, or have every protection that it has in a sound run, or the verdict must
say what it lacks. It works in the current directory.
"""

import argparse
import collections
import errno
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import protections
from tracer import Trace

# These cannot fail with the arguments that kern gives them. close lets go of its fd even when it does.
INFALLIBLE = """arch_prctl brk clock_gettime close exit exit_group futex getegid geteuid getgid getpid getppid
    getsid gettid getuid munmap rseq rt_sigaction rt_sigprocmask rt_sigreturn set_robust_list set_tid_address
    umask wait4"""

# What can be seen only from inside.
LOOK = """exec 9>/rw/seen-$0
    read -r most </proc/sys/user/max_user_namespaces; echo max_user_namespaces $most >&9
    read -r name </proc/sys/kernel/hostname; echo hostname $name >&9
    [ -e /proc/1/cwd ]; echo dumpable $? >&9"""
# A file that is hidden in a read-only volume, one outside all volumes, the one on stdin, and a process outside.
LOOK_UNDER_LANDLOCK = """exec 9>seen-$0 2>/dev/null
    true <../ro/.env; echo hidden $? >&9
    true >../ro/new; echo read-only $? >&9
    true <../output; echo outside $? >&9
    true >>../input; echo stdin $? >&9
    kill -0 $PPID; echo signal $? >&9"""
# Each program ends by running into a protection that is held from outside. All are bounded if it is not.
FORBIDDEN = "mount -t tmpfs none /tmp"
UNMOUNT = "exec python3 -c 'import ctypes; ctypes.CDLL(None).umount(0)'"
FILL = "for dir in /tmp /dev/shm; do head -c 24000000 /dev/zero >$dir/fill; done; sleep 9"
GUARDED = "--cpus 1 --user 1234 -v ro:/ro:ro --tmpfs /scratch"
LANDLOCK = f"--isolation landlock -v ro:{os.getcwd()}/ro:ro"


class Scenario(NamedTuple):
    fault: str
    options: str
    program: str
    is_bare: bool = False  # the host image, and no cgroup
    is_sandbox: bool = False
    is_forked: bool = False  # a Python cell on the host image execs the program

    @property
    def is_landlock(self):
        return "landlock" in self.options

    @property
    def boxes(self):
        """A sandbox's first box builds the root, and the second copies it."""
        return ["first", "second"] if self.is_sandbox else ["only"]


SCENARIOS = {
    "image": Scenario("escape_blocked", GUARDED, FORBIDDEN),
    "host": Scenario("oom", "--memory 32M --egress-allow a.example", FILL, is_bare=True),
    "terminal": Scenario("oom", "--memory 32M --writable --tty", FILL),
    "volume": Scenario("disk_full", "--disk 1M --network host", "head -c 4000000 /dev/zero >/rw/fill"),
    "sandbox": Scenario("escape_blocked", f"{GUARDED} --workspace workspace", FORBIDDEN, is_sandbox=True),
    "forked": Scenario("escape_blocked", f"{GUARDED} --workspace workspace", UNMOUNT, False, True, True),
    "lasting": Scenario(
        "escape_blocked", f"{GUARDED} --workspace workspace --persist", FORBIDDEN, is_sandbox=True
    ),
    "landlock": Scenario("escape_blocked", f"{LANDLOCK} --egress-allow a.example", UNMOUNT, is_bare=True),
    "landlock-forked": Scenario(
        "escape_blocked", f"{LANDLOCK} --workspace workspace", UNMOUNT, False, True, True
    ),
}


def lay_out():
    for directory in ("rw/.git", "rw/.ssh", "ro/.aws", "workspace", "plain"):
        os.makedirs(directory, exist_ok=True)
    Path("ro/.env").write_text("TOKEN=1\n")


def lines_of(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []


def request(scenario, name, argv):
    if scenario.is_forked:
        return {"id": name, "code": f"import os; os.execv('/bin/sh', {argv!r})"}
    return {"id": name, "argv": argv}


def attempt(scenario, image, target=None, error=0):
    """Returns the trace, and by the name of each box, what its program was found with and its verdict."""
    source, look = ("plain", LOOK_UNDER_LANDLOCK) if scenario.is_landlock else ("rw", LOOK)
    place = os.path.abspath(source) if scenario.is_landlock else "/rw"
    for stale in (Path("verdict"), Path("rw/fill"), *Path(source).glob("seen-*")):
        stale.unlink(missing_ok=True)
    program = ["sh", "-c", f"{look}; {scenario.program}"]
    requests = [json.dumps(request(scenario, name, [*program, name])) + "\n" for name in scenario.boxes]
    Path("input").write_text("".join(requests))

    def prepare():
        os.environ.update({"KERN_CGROUP": "none"} if scenario.is_bare else {}, CALLERS_SECRET="1")
        os.dup2(os.open("input", os.O_RDONLY), 0)
        os.dup2(os.open("output", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        os.dup2(os.open("verdict", os.O_WRONLY | os.O_CREAT) if scenario.is_sandbox else 2, 1)
        os.dup2(os.open(".", os.O_RDONLY), 20)

    words = [
        "-v",
        f"{source}:{place}",
        "-w",
        place,
        *scenario.options.split(),
        "host" if scenario.is_bare or scenario.is_forked else image,
    ]
    command = (
        ["cell", *words] if scenario.is_sandbox else ["run", "--verdict", "verdict", *words, *program, "only"]
    )
    trace = Trace(protections.inspect, len(scenario.boxes), target, error).run(["kern", *command], prepare)
    events = map(json.loads, lines_of("verdict"))
    verdicts = {event.get("id", "only"): event for event in events if "exit_code" in event}
    found = {each["name"]: each for each in trace.found}
    for name, each in found.items():
        each["limits"] = verdicts.get(name, {}).get("limits")
        each["facts"]["keyring"] = not (target and target.name == "keyctl" and trace.victim in each["own"])
        if scenario.is_landlock:
            del each["facts"]["fd 0"]  # it is the host's file, which the program tries to write
        each["inside"] = dict(line.partition(" ")[::2] for line in lines_of(f"{source}/seen-{name}"))
    return trace, {name: (found.get(name), verdicts.get(name)) for name in scenario.boxes}


def judge_box(scenario, sound, status, found, verdict):
    """Returns a word for the outcome, and what is wrong with it."""
    fault = verdict and verdict["fault"] and verdict["fault"]["type"]
    said = Path("output").read_text(errors="replace").strip()
    if status == "hung":
        return "hung", ["it never ended"]
    if not found:
        # There is no verdict if kern fails before it has opened the file for it.
        told = fault in ("startup_failed", "exec_failed", "killed") if verdict else status
        is_sound = told and (status or scenario.is_sandbox)
        return "not started", [] if is_sound else [f"it ended {status}, {fault}: {said!r}"]
    if not verdict:
        return "started", [f"there is no verdict: {said!r}"]
    # A program that was stopped early has not written all that it saw.
    found["facts"] |= sound["inside"] | found["inside"]
    # With no word from the supervisor, kern-cell cannot say what held the box. The caps must still be there.
    if scenario.is_sandbox and fault == "killed" and set(verdict["limits"].values()) == {"none"}:
        verdict["limits"] = sound["limits"]
    wrong = list(protections.lacking(sound, found, verdict))
    if fault not in (scenario.fault, "startup_failed", "killed"):
        wrong.append(f"the fault is {fault}: {said!r}")
    owned_up = verdict["limits"] != sound["limits"] or found["facts"] != sound["facts"]
    return "stopped" if fault != scenario.fault else "told" if owned_up else "protected", wrong


def judge(scenario, sound, trace, boxes):
    """The outcome is that of the first box which is not fully protected. `sound` has a box for each way to start."""
    judged = [
        judge_box(
            scenario, sound.get((verdict or {}).get("started"), sound["cold"]), trace.status, found, verdict
        )
        for found, verdict in boxes.values()
    ]
    outcome = next((outcome for outcome, _ in judged if outcome != "protected"), "protected")
    return outcome, [f"{name} box: {line}" for name, (_, wrong) in zip(boxes, judged) for line in wrong]


def is_worth_failing(scenario, call, fd):
    """If kern-cell cannot read its requests or write its events, there is no verdict to judge."""
    is_protocol = scenario.is_sandbox and (call.process, call.name, fd) in (
        ("0", "read", 0),
        ("0", "write", 1),
    )
    return call.name not in INFALLIBLE.split() and not is_protocol


def without_pythons_own(calls, pythons):
    """Of an interpreter's calls, only those by which it forks and its child enters a box are kern's."""
    entered, is_entering = set(), set()
    for call in calls:
        if call.process in pythons:
            is_kerns = call.name in ("recvmsg", "setns", "vfork")
        else:
            is_kerns = call.process not in entered
        is_forked = any(call.process.startswith(f"{python}.") for python in pythons)
        if is_forked and call.name == "seccomp":
            is_entering.add(call.process)
        if call.process in is_entering and call.name == "read":  # of the supervisor's leave to go on
            entered.add(call.process)
        if is_kerns:
            yield call


def sweep(name, options):
    scenario = SCENARIOS[name]
    trace, boxes = attempt(scenario, options.image)
    found, verdict = boxes[scenario.boxes[0]]
    sound = {"cold": found}
    if scenario.is_forked:
        _, cold = attempt(scenario._replace(options=f"{scenario.options} --no-warm"), options.image)
        sound = {"cold": cold[scenario.boxes[0]][0], "forked": verdict["started"] == "forked" and found}
    for each in filter(None, sound.values()):
        each["facts"] |= each["inside"]
    judged = all(sound.values()) and judge(scenario, sound, trace, boxes)
    if judged != ("protected", []):
        sys.exit(f"{name}: the sound run failed: {judged} {lines_of('verdict')} {lines_of('output')}")
    calls = [call for call, fd in trace.calls.items() if is_worth_failing(scenario, call, fd)]
    calls = list(without_pythons_own(calls, trace.pythons))
    if options.only:
        calls = [call for call in calls if {call.name, f"{call.name}@{call.process}"} & options.only]
    outcomes, failures = collections.Counter(), 0
    for call in calls:
        trace, boxes = attempt(scenario, options.image, call, options.error)
        outcome, wrong = judge(scenario, sound, trace, boxes)
        outcomes[outcome if trace.victim else "not reached"] += 1
        failures += bool(wrong)
        if wrong:
            print(f"# {name}: {call} ({trace.about}): {'; '.join(wrong)}", flush=True)
    summary = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    print(f"{'not ok' if failures or not calls else 'ok'} {name}: {len(calls)} calls: {summary}", flush=True)
    return bool(calls) and not failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", help="one with busybox")
    parser.add_argument("--scenario", action="append", choices=SCENARIOS)
    parser.add_argument("--only", type=lambda text: set(text.split(",")), help="CALL[@PROCESS],...")
    parser.add_argument(
        "--error",
        type=lambda name: 0 if name == "none" else getattr(errno, name),
        default=errno.EIO,
        help="an errno; none skips the call and claims success, which the sweep should then catch",
    )
    options = parser.parse_args()
    if os.uname().machine != "x86_64":
        sys.exit("the tracer knows only x86-64's registers")
    lay_out()
    passed = [sweep(name, options) for name in options.scenario or SCENARIOS]
    sys.exit(not all(passed))


main()
