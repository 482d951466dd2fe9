"""podman as a peer, with a store of its own."""

import os
import shlex

import kern_sandbox as kern
from cells import await_bytecode, faster_row, forks, runs_true
from images import clear, cold_pull, shell
from timing import PYTHON, output, ratio_row, run, runner, sustained, take_turns

BASE = os.environ["TMPDIR"]
# An account with no subordinate ids has one id to map, as a box does.
PODMAN = (
    f"env XDG_RUNTIME_DIR={BASE} podman --runtime runc --cgroup-manager=cgroupfs --events-backend=none"
    " --storage-driver overlay --storage-opt ignore_chown_errors=true"
)


def bench_exec() -> None:
    run(shlex.split(f"{PODMAN} run --detach --name bench --network none {PYTHON} sleep 600"))
    try:
        with kern.Sandbox(PYTHON, persist=True) as sandbox:
            own, peer = sustained(
                5, 0.5, runs_true(sandbox), runner(shlex.split(f"{PODMAN} exec bench true"))
            )
    finally:
        run(shlex.split(f"{PODMAN} rm --force --time 0 bench"))
    faster_row("`true` in a lasting sandbox", own, "`podman exec`", peer, 30)


def bench() -> None:
    if os.getuid() == 0:
        return  # as root, podman would make cgroups and networks of the host's
    pull = shlex.split(f"{PODMAN} pull -q --tls-verify=false {PYTHON}")

    def forget() -> None:
        clear()
        run(shlex.split(f"{PODMAN} rmi --all --force"))

    try:
        own, peer = take_turns(3, runner(shell(cold_pull(PYTHON))), runner(pull), between=forget)
        ratio_row("pulling and unpacking an image", own, "`podman pull`", peer, 1)
        run(pull)
        run(["kern", "run", PYTHON, "/bin/true"])
        box = shlex.split(f"{PODMAN} run --rm --network none {PYTHON} /bin/true")
        own, peer = take_turns(10, runner(["kern", "run", PYTHON, "/bin/true"]), runner(box))
        ratio_row("`kern run IMAGE /bin/true`", own, "`podman run`", peer)
        await_bytecode()
        cell = shlex.split(f"{PODMAN} run --rm --network none {PYTHON} python3 -c 'print(1)'")
        with kern.Sandbox(PYTHON) as sandbox:
            own, peer = sustained(5, 0.5, forks(sandbox.run_code), runner(cell))
        faster_row("`print(1)` in a fresh box", own, "`podman run`", peer, 50)
        bench_exec()
    finally:
        forget()
        # Rootless podman leaves a process behind to hold its user namespace.
        output(f"for file in $(find {BASE} -name pause.pid); do kill $(cat $file); done")
