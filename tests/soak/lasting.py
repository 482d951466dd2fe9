"""A sandbox that lasts, with a server, a port and a name, whose processes or clients are killed midway."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import kills
import leftovers
from client import Cell, Ended, Wrong, ending, require
from sandboxes import PROMPT_FREEING, checked, grown, holdings

SETTINGS = {"image": "host", "memory_mb": 96, "timeout_s": 50, "concurrency": None, "persist": True}
ECHO = """
import socket
with socket.create_server(("127.0.0.1", 7)) as server:
    while True:
        with server.accept()[0] as client:
            client.sendall(client.recv(99))
"""
# Each request, and how it ends if nothing disturbs it.
CALLS = [
    ({"argv": ["sh", "-c", "sleep 0.3 & exit 3"]}, (None, 3)),
    ({"code": "import subprocess; _ = subprocess.Popen(['sleep', '0.3'])"}, (None, 0)),
    ({"argv": ["sh", "-c", "(setsid sleep 99 &); sleep 99"], "timeout_s": 0.05}, ("timeout", 137)),
    ({"code": "x = b'x' * (300 << 20)"}, ("oom", 137)),
    ({"code": "import ctypes; ctypes.CDLL(None).mount(0, 0, 0, 0, 0)"}, ("escape_blocked", 159)),
]
DISTURBED = ("killed", "startup_failed")


def call(cell, is_disturbed):
    request, expected = random.choice(CALLS)
    with cell.connect() as stream:
        verdict = stream.ask(request)
    is_excused = is_disturbed and ending(verdict)[0] in DISTURBED
    require(ending(verdict) == expected or is_excused, f"{request}: {verdict}")


def cut_off(cell, _is_disturbed):
    """The client goes in the middle of a line, of a write that cannot end, or of a flood."""
    with cell.connect() as stream:
        request = {
            "argv": random.choice((["sleep", "99"], ["yes"])),
            "live": True,
            "pty": random.random() < 0.3,
        }
        stream.send(request)
        line = json.dumps({"process": stream.read("started").get("process", 1), "stdin": "x" * 99999}) + "\n"
        stream.socket.sendall(line[: random.choice((len(line), random.randrange(len(line))))].encode())


def serve(cell):
    """Returns the host's address of the server. Its starter's connection is closed at once."""
    with cell.connect() as stream:
        stream.send({"argv": ["python3", "-c", ECHO], "background": True})
        process = stream.read("started")["process"]
    with cell.connect() as stream:
        stream.send({"process": process, "port": 7})
        require(stream.read("done")["event"] == "done", "the server did not listen")
        stream.send({"publish": 7})
        host, port = stream.read("done")["host"].split(":")
    return host, int(port)


def echoes(address):
    with contextlib.suppress(OSError), socket.create_connection(address, leftovers.PATIENCE) as link:
        link.sendall(b"ping")
        return link.recv(99) == b"ping"
    return False


def is_listening(address):
    """By the table, as a connection could reach a stranger who has the port by now."""
    wanted = f"0100007F:{address[1]:04X} 00000000:0000 0A"
    with open("/proc/net/tcp") as table:
        inodes = [f"socket:[{line.split()[9]}]" for line in table if wanted in line]
    held = set()
    for pid in leftovers.descendants(os.getpid()):
        with contextlib.suppress(OSError):
            held |= {os.readlink(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")}
    return any(inode in held for inode in inodes)


def eventually(condition, complaint):
    give_up = time.monotonic() + leftovers.PATIENCE
    while not condition():
        require(time.monotonic() < give_up, complaint)
        time.sleep(0.01)


def attempt(talk, cell, kill):
    try:
        talk(cell, bool(kill))
    except (Ended, ConnectionError, FileNotFoundError):
        require(kill, f"{talk.__name__}: the connection ended")


def converse(cell, kill, disturb):
    with ThreadPoolExecutor(5) as threads:
        held = [threads.submit(attempt, talk, cell, kill) for talk in (call, call, call, cut_off, cut_off)]
        with kills.at_a_random_moment("lasting", kill, disturb):
            for future in held:
                future.result()


def kill_one_of_kerns():
    own = [
        pid for pid in leftovers.descendants(os.getpid()) if leftovers.command_line(pid).startswith("kern")
    ]
    leftovers.kill_descendant(random.choice(own))


def left_running():
    lines = [leftovers.command_line(pid) for pid in leftovers.descendants(os.getpid())]
    return [line for line in lines if line in ("sleep 99", "yes")]


def unnamed(kill):
    cell = Cell(SETTINGS)
    address = serve(cell)
    converse(cell, kill, lambda: kills.KILLS[kill](cell.process))
    eventually(lambda: not left_running(), "a call's processes outlive it")
    require(kill or echoes(address), "the server has not lasted")
    if kill not in kills.FATAL:
        attempt(call, cell, kill)
        require(echoes(address := serve(cell) if not echoes(address) else address), "the port is dead")
    cell.close()
    eventually(lambda: not is_listening(address), "the port is still open")
    return ()


def named(kill):
    """The caller is the launcher. Whatever is killed, the sandbox ends by its time, and the name is free."""
    settings = SETTINGS | {"name": f"soak-{os.getpid()}", "persist_ttl_s": 0.3}
    cell = Cell(settings)
    address = serve(cell)
    converse(
        cell,
        kill,
        kill_one_of_kerns if kill == "SIGKILL to a stage" else lambda: kills.KILLS[kill](cell.process),
    )
    cell.close()
    eventually(lambda: not leftovers.any_child(), "it has not ended by itself")
    require(not is_listening(address), "the port is still open")
    require(not os.path.exists(f"{os.environ['KERN_HOME']}/sandboxes/{settings['name']}"), "its name is left")
    again = Cell(settings | {"memory_mb": 64})
    require(subprocess.call(["kern", "stop", settings["name"]]) == 0, "it could not be stopped")
    again.close()
    return ()


def long_life(rounds):
    cell = Cell(SETTINGS, PROMPT_FREEING)
    address = serve(cell)
    samples = []
    for _ in range(2 * rounds):
        for talk in (call, cut_off):
            talk(cell, False)
        require(echoes(address), "the server has not lasted")
        samples.append(holdings(cell))
    before = {name: max(sample[name] for sample in samples[:rounds]) for name in samples[0]}
    with contextlib.suppress(Wrong):
        eventually(lambda: not grown(before, holdings(cell)), "")
    yield from grown(before, holdings(cell))
    cell.close()


def lazily(job, *arguments):
    yield from job(*arguments)


JOBS = {"lasting": unnamed, "named": named}


def run(name, _image, kill):
    """As sandboxes.run."""
    return 8, -signal.SIGKILL, checked(lazily(JOBS[name], kill))


def run_long(boxes):
    rounds = max(10, boxes // 4)
    return 4 * rounds, 0, checked(long_life(rounds))
