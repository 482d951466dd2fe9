"""A sandbox's boxes share a supervisor, a proxy and the making of their root, and nothing else."""

import functools
import http.server
import os
import shutil
import signal
import threading
from pathlib import Path

from client import Cell, eventually, fault, run_scenario, same, sh

SCRATCH = "/tmp /dev/shm /scratch"
LOOK = f"find {SCRATCH} -name left; stat -c %a {SCRATCH}; tail -n +2 /proc/sysvipc/shm; ls /dev/pts"


def nothing_passes_on():
    mark = f"""import ctypes, os
for place in "{SCRATCH}".split(): open(place + "/left", "w"); os.chmod(place, 0o700)
os.openpty(); ctypes.CDLL(None).shmget(7, 4096, 0o1600); os.system("{LOOK}")"""
    with Cell(tmpfs={"/scratch": "1m"}) as cell:
        clean = cell.output(LOOK)
        for _ in range(3):
            same(len(cell.ask({"code": mark})["stdout"].splitlines()), len(clean.splitlines()) + 5)
            same(cell.output(LOOK), clean)


def siblings_are_apart():
    names = "for name in user mnt pid net ipc uts cgroup; do readlink /proc/self/ns/$name; done"
    marks = f"for place in {SCRATCH}; do touch $place/left; done"
    with Cell(tmpfs={"/scratch": "1m"}, concurrency=None, listen=True) as cell:
        clean = cell.output(LOOK)
        siblings = [cell.connect() for _ in range(3)]
        for number, sibling in enumerate(siblings):
            sibling.send(sh(f"{marks}; ({names}) >part; mv part {number}; sleep 60"))
            cell.await_file(str(number))
        seen = [name for number in "012" for name in (cell.workspace / number).read_text().split()]
        same(len(set(seen)), 21)
        same(cell.output(LOOK), clean)
        assert "sleep" not in cell.output("cat /proc/[0-9]*/comm")


def later_boxes_are_like_the_first():
    look = """cut -d ' ' -f 5,6 /proc/self/mountinfo | sort; cat /proc/self/limits; ls /proc/self/fd; env
grep -E '^(Cap|NoNew|Seccomp|Sig[BI]|Uid|Gid|Umask)' /proc/self/status"""
    Path("data").mkdir()
    with Cell(mounts={"data": ["/data", "ro"]}, user=1234) as cell:
        first = cell.output(look)
        assert "/data ro," in first and "CapBnd:\t0000000000000000" in first, first
        for _ in range(4):
            same(cell.output(look), first)


def replace(name, inner=""):
    """Puts a new file or directory in the place of the old one."""
    os.rename(name, name + ".old")
    Path(name, inner).parent.mkdir(exist_ok=True)
    Path(name, inner).write_text("new")


def relink(name):
    """Takes the name away, and gives it to the same file again."""
    os.link(name, "aside")
    os.remove(name)
    os.rename("aside", name)


def ask_after(cell, change, script):
    """The change is made while a box that was built ahead is waiting."""
    for _ in range(3):
        cell.output("sleep 0.05")
    change()
    return cell.ask(sh(script))


def spare_is_never_stale():
    for name in ("work", "data"):
        Path(name).mkdir()
    Path("file").write_text("old")
    with Cell(workspace="work", mounts={"data": "/data", "file": "/file"}) as cell:
        after = functools.partial(ask_after, cell)
        same(after(lambda: replace("data", "inner"), "cat /data/inner")["stdout"], "new")
        same(after(lambda: replace("file"), "cat /file")["stdout"], "new")
        same(after(lambda: replace("file", "inner"), "cat /file/inner")["stdout"], "new")
        verdict = after(lambda: replace("work", "inner"), "cat inner; touch made")
        same((verdict["stdout"], [file["path"] for file in verdict["files"]]), ("new", ["made"]))
        same(after(Path("data/.git").mkdir, "touch /data/.git/hook")["exit_code"], 1)
        verdict = after(lambda: Path("data/.npmrc").write_text("secret"), "cat /data/.npmrc")
        same((verdict["exit_code"], verdict["stdout"]), (0, ""))
        same(after(lambda: relink("data/.npmrc"), "cat /data/.npmrc")["stdout"], "")


def volumes_are_judged_for_each_box():
    Path("home").mkdir()
    Path("data/keys").mkdir(parents=True)
    os.environ["HOME"] = os.path.abspath("home")
    with Cell(mounts={"data": "/data"}) as cell:
        verdict = ask_after(cell, lambda: os.symlink("../data/keys", "home/.ssh"), "true")
        assert "~/.ssh, which holds credentials" in verdict["fault"]["message"], verdict
        same(verdict["fault"]["setting"], "mounts")


def other_workspaces_stay_hidden():
    """Also after something has removed the directory that holds them, and it has been made again."""
    Path("work").mkdir()
    others = []

    def start_another():
        shutil.rmtree(f"tmp/kern-sessions-{os.geteuid()}")
        others.append(Cell())
        others[0].output("touch secret")

    with Cell(workspace="work", mounts={"tmp": "/outer"}) as cell:
        same(ask_after(cell, start_another, "find /outer -name secret")["stdout"], "")
        assert list(Path("tmp").rglob("secret"))
    others[0].process.communicate()
    shutil.rmtree(f"tmp/kern-sessions-{os.geteuid()}")


def caps_are_each_box_s_own():
    hold = "import time; x = bytearray(b'x') * (%d << 20); open('%s', 'w'); time.sleep(60)"
    with Cell(memory_mb=64, concurrency=None, listen=True) as cell:
        modest = [cell.connect() for _ in range(3)]
        for number, connection in enumerate(modest):
            connection.send({"code": hold % (30, number)})
            cell.await_file(str(number))
        same(fault(cell.ask({"code": hold % (200, "greedy")})), "oom")
        same([fault(connection.ask({"cancel": True})) for connection in modest], ["killed"] * 3)


def one_proxy():
    Path("page").write_text("served")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    allowed = f"127.0.0.1:{server.server_port}"
    fetch = "from urllib.request import urlopen\nprint(urlopen('http://%s/page').read().decode())"
    with Cell(egress_allow=[allowed], concurrency=None, listen=True) as cell:
        waiting = cell.connect()
        waiting.send(sh("touch begun; sleep 60"))
        cell.await_file("begun")
        same(cell.ask({"code": fetch % "refused.invalid"})["egress_denied"], ["refused.invalid"])
        verdict = cell.ask({"code": fetch % allowed})
        same((verdict["stdout"], verdict["egress_denied"]), ("served\n", []))
        same(len(cell.processes("kern-egress")), 1)
        same(waiting.ask({"cancel": True})["egress_denied"], [])
        (proxy,) = cell.processes("kern-egress")
        os.kill(proxy, signal.SIGKILL)
        eventually(lambda: cell.ask({"code": fetch % allowed})["stdout"] == "served\n")


run_scenario(globals())
