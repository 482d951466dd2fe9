"""Many requests at once in one kern-cell. Boxes meet through files, so that no check depends on a clock."""

import os
import signal
import subprocess
import time
from pathlib import Path

from client import Cell, eventually, fault, pgrep, run_scenario, same, sh

ON_ONE_CORE = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
SPIN = "while :; do :; done"


def meeting(number, count):
    """Ends only when `count` of these have begun."""
    return sh(f"touch {number}; until set -- *; [ $# -ge {count} ]; do sleep 0.2; done", id=number)


def sleepers_all_run():
    with Cell(ON_ONE_CORE, concurrency=None, timeout_s=120) as cell:
        cell.send(*(meeting(number, 24) for number in range(24)))
        verdicts = [cell.answer() for _ in range(24)]
        same(sorted((v["id"], v["exit_code"]) for v in verdicts), [(number, 0) for number in range(24)])
        same(pgrep("-P", str(cell.process.pid)), cell.processes("kern-supervisor")[:1])


def limit_holds():
    with Cell(concurrency=2) as cell:
        cell.send(*(sh(f"touch {name}; sleep 60", id=name) for name in "abc"))
        cell.await_file("a")
        cell.await_file("b")
        same(cell.ask({"id": "bad"})["event"], "error")
        assert not (cell.workspace / "c").exists()
        verdict = cell.ask({"cancel": "b"})
        same((verdict["id"], fault(verdict)), ("b", "killed"))
        cell.await_file("c")
        cell.send({"cancel": "nobody"})
        same([cell.ask({"cancel": name})["id"] for name in "ca"], ["c", "a"])


def busy_boxes_wait():
    """Each counts the boxes that are under way beside it."""
    code = """import os, time
open(name := os.urandom(8).hex(), "w")
while time.process_time() < 0.08: pass
print(len(os.listdir())); os.remove(name)"""
    with Cell(ON_ONE_CORE, concurrency=None, timeout_s=60, listen=True) as cell:
        connections = [cell.connect() for _ in range(16)]
        for connection in connections:
            connection.send({"code": code})
        counts = [int(connection.answer()["stdout"]) for connection in connections]
        assert max(counts) <= 6, counts


def endless_loops_hold_nobody_back():
    with Cell(ON_ONE_CORE, concurrency=None, timeout_s=100) as cell:
        cell.send(*(sh(SPIN, id=number) for number in range(2)))
        same(cell.ask(sh("true", id="last"))["id"], "last")


def starved_timeout():
    with Cell(ON_ONE_CORE, timeout_s=1) as cell:
        same(cell.ask(sh("sleep 20"))["fault"]["message"], "ran longer than 1s; raise timeout_s")
        rival = [*ON_ONE_CORE, "timeout", "20", "sh", "-c", SPIN]
        rivals = [subprocess.Popen(rival, start_new_session=True) for _ in range(6)]
        try:
            message = cell.ask(sh(SPIN))["fault"]["message"]
        finally:
            for process in rivals:
                process.terminate()
        assert "mostly waiting for a core" in message, message


def slow_reader():
    with Cell(concurrency=None, listen=True) as cell:
        unread = cell.connect()
        unread.send(sh("touch begun; exec yes", timeout_s=1))
        cell.await_file("begun")
        same(cell.connect().output("echo served"), "served")
        eventually(lambda: not cell.processes("yes"))
        same(fault(unread.answer()), "timeout")


def busy_cell_causes_no_timeout():
    """kern-cell is stopped from before the cell's end until after its deadline."""
    code = "import os, time\nopen('begun', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    for kernel in (False, True):
        with Cell(kernel=kernel) as cell:
            cell.send({"code": code, "timeout_s": 2})
            cell.await_file("begun")
            cell.process.send_signal(signal.SIGSTOP)
            (cell.workspace / "go").touch()
            time.sleep(2.2)
            cell.process.send_signal(signal.SIGCONT)
            same(fault(cell.answer()), None)


def stopped_cell_lifts_no_deadline():
    with Cell() as cell:
        cell.send({"argv": ["sleep", "60"], "timeout_s": 1})
        eventually(lambda: cell.processes("sleep"))
        cell.process.send_signal(signal.SIGSTOP)
        try:
            [sleep] = cell.processes("sleep")
            eventually(lambda: ") T " in Path(f"/proc/{sleep}/stat").read_text())
        finally:
            cell.process.send_signal(signal.SIGCONT)
        same(fault(cell.answer()), "timeout")


def kernels():
    with Cell(concurrency=None, listen=True) as cell:
        first, second = cell.connect(), cell.connect()
        for value, kernel in enumerate((first, second)):
            same(kernel.ask({"open": {"kernel": True}})["event"], "ready")
            kernel.ask({"code": f"import os; os.system('sleep 90 &'); x = {value}"})
        same([kernel.ask({"code": "print(x)"})["stdout"] for kernel in (first, second)], ["0\n", "1\n"])
        same(cell.ask({"code": "x"})["error"]["name"], "NameError")
        eventually(lambda: len(cell.processes("sleep")) == 2)
        first.close()
        eventually(lambda: len(cell.processes("sleep")) == 1)
        assert "a connection can set only kernel" in second.ask({"open": {"memory_mb": 9}})["message"]


def dropped_connection():
    with Cell(concurrency=None, listen=True) as cell:
        running, unfinished = cell.connect(), cell.connect()
        running.send({"argv": ["sleep", "60"], "timeout_s": 100})
        eventually(lambda: cell.processes("sleep"))
        unfinished.requests.write(b'{"argv":["touch","ran"]}')
        running.close()
        unfinished.close()
        eventually(lambda: not cell.processes("sleep"))
        same(cell.output("ls"), "")


def box_cannot_connect():
    """The socket is put where the box sees it. The same client is served from outside."""
    client = """import socket
link = socket.socket(socket.AF_UNIX); link.connect("socket")
try: link.sendall(b'{"argv":["true"]}\\n'); print(link.recv(8).decode())
except ConnectionError: print()"""
    with Cell(listen=True, concurrency=None) as cell:
        os.link(cell.ready["socket"], cell.workspace / "socket")
        same(cell.ask({"code": client})["stdout"], "\n")
        same(subprocess.check_output(["python3", "-c", client], cwd=cell.workspace), b'{"event"\n')


def resume_after(number):
    with Cell(listen=True) as old:
        running = old.connect()
        running.send(sh("echo kept >part; mv part keep; sleep 60", timeout_s=100))
        old.await_file("keep")
        boxes = old.processes("kern-init")
        old.process.send_signal(number)
        old.process.wait()
        if number == signal.SIGTERM:
            same(running.answer()["fault"]["message"], "kern was sent SIGTERM")
        same(running.events.read(), b"")
        assert boxes
        eventually(lambda: not any(Path(f"/proc/{pid}").exists() for pid in boxes))
        with Cell(listen=True, resume=old.ready["resume"]) as new:
            old.events.close()
            same(new.connect().output("cat keep"), "kept")
    eventually(lambda: not old.workspace.exists())
    late = Cell(listen=True, resume=old.ready["resume"])
    same((late.ready["kind"], late.process.wait()), ("usage", 2))


def resume():
    resume_after(signal.SIGKILL)
    resume_after(signal.SIGTERM)


run_scenario(globals())
