"""Two ends of a plain TCP connection, for whatever lies between them.

  wire.py serve ADDRESS PORT [--once]   prints its port, greets each client, and plays the part that it names
  wire.py CHECK HOST:PORT [NUMBER]      is the client, and prints what each end saw

An end is "clean" or "reset".
"""

import fcntl
import queue
import resource
import select
import socket
import struct
import sys
import termios
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path

BLOCK = bytes(range(251)) * 4180  # over a mebibyte, and out of step with every buffer
seen = queue.Queue()  # by the server
cues = threading.Semaphore(0)
barriers = {}


def send(link, size):
    """Returns the size and the checksum."""
    checksum = 0
    for number, sent in enumerate(range(0, size, 1 << 20)):
        piece = memoryview(BLOCK)[number % 251 :][: min(1 << 20, size - sent)]
        checksum = zlib.crc32(piece, checksum)
        link.sendall(piece)
    return f"{size} {checksum}"


def receive(link):
    """Returns the size, the checksum and the end."""
    size = checksum = 0
    room = memoryview(bytearray(1 << 18))
    try:
        while got := link.recv_into(room):
            size, checksum = size + got, zlib.crc32(room[:got], checksum)
    except ConnectionResetError:
        return f"{size} {checksum} reset"
    return f"{size} {checksum} clean"


def compared(sent, received):
    data, _, end = received.rpartition(" ")
    return f"{'whole' if data == sent else 'partial'} {end}"


def expected(size):
    return f"{size} {zlib.crc32(BLOCK[:size])}"


def line(link):
    text = b""
    while (byte := link.recv(1)) not in (b"", b"\n"):
        text += byte
    return text.decode()


def fill(link):
    """Writes until every buffer on the way is full."""
    while select.select([], [link], [], 0.2)[1]:
        link.send(BLOCK[:4096])


def await_delivery(link):
    while fcntl.ioctl(link, termios.TIOCOUTQ, bytes(4)) != bytes(4):
        time.sleep(0.01)


def pause():
    """Until the file that it makes is removed."""
    Path("paused").touch()
    while Path("paused").exists():
        time.sleep(0.01)


def reset(link):
    link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    link.close()


def play(link):
    """The server's part is a list of steps."""
    with link, suppress(ConnectionError):
        link.sendall(b"hello\n")
        for step in line(link).split():
            name, _, number = step.partition("=")
            if name == "send":
                seen.put(send(link, int(number)))
            elif name == "receive":
                seen.put(receive(link))
            elif name == "tell":
                link.sendall(f"{seen.get()}\n".encode())
            elif name == "note":
                seen.put("noted")
            elif name == "meet":
                barriers.setdefault(number, threading.Barrier(int(number))).wait()
                link.sendall(b"met\n")
            elif name == "end":
                link.shutdown(socket.SHUT_WR)
            elif name == "wait":
                cues.acquire()
            elif name == "pause":
                pause()
            elif name == "cue":
                cues.release()
            else:
                {"fill": fill, "deliver": await_delivery, "reset": reset}[name](link)


def serve(address, port, once=False):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    server = socket.create_server((address, int(port)), family=family, backlog=1024)
    print(server.getsockname()[1], flush=True)
    while not once:
        threading.Thread(target=play, args=(server.accept()[0],), daemon=True).start()
    play(server.accept()[0])


def connect(is_slow=False):
    host, _, port = sys.argv[2].rpartition(":")
    link = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    if is_slow:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    link.settimeout(60)
    link.connect((host.strip("[]"), int(port)))
    return link


def ask(steps, is_slow=False):
    link = connect(is_slow)
    assert line(link) == "hello"
    link.sendall(f"{steps}\n".encode())
    return link


def servers_word():
    with ask("tell") as link:
        return line(link)


def greeting():
    try:
        return line(connect()) or "clean"
    except ConnectionResetError:
        return "reset"
    except ConnectionRefusedError:
        return "refused"


def upload(size):
    """The answer comes after the client's half-close."""
    link = ask("receive tell")
    sent = send(link, size)
    link.shutdown(socket.SHUT_WR)
    return compared(sent, line(link))


def download(size):
    received = receive(ask(f"send={size}"))
    return compared(servers_word(), received)


def upload_after_servers_end(size):
    with ask("end receive") as link:
        first = receive(link)
        sent = send(link, size)
    return f"{first}, {compared(sent, servers_word())}"


def client_resets(size):
    """The server reads only afterwards."""
    link = ask("wait receive")
    sent = send(link, size)
    await_delivery(link)
    reset(link)
    ask("cue")
    return compared(sent, servers_word())


def server_resets(size):
    """The client reads only afterwards, and has room for little."""
    link = ask(f"send={size} deliver reset note", is_slow=True)
    sent = servers_word()
    servers_word()
    return compared(sent, receive(link))


def server_resets_an_upload():
    link = ask("wait reset")
    fill(link)
    ask("cue")
    return receive(link).split()[-1]


def server_resets_a_client_that_only_writes():
    link = ask("fill reset")
    with suppress(ConnectionError):
        return send(link, 1 << 30)
    return "reset"


def together(count):
    links = [ask(f"meet={count}") for _ in range(count)]
    return sum(line(link) == "met" for link in links)


def in_turn(count):
    """All connect before any is served."""
    links = [connect() for _ in range(count)]
    greeted = 0
    for link in links:
        with link:
            greeted += line(link) == "hello"
    return greeted


def stall(count):
    """Neither end reads, until stdin ends. Prints how each connection then ends."""
    links = [ask("fill note wait") for _ in range(count)]
    for _ in links:
        servers_word()
    fill(links[0])
    print("stalled", flush=True)
    sys.stdin.read()
    return " ".join({receive(link).split()[-1] for link in links})


def late_reader(size):
    """Reads only when stdin has ended."""
    link = ask(f"pause send={size}", is_slow=True)
    print("asked", flush=True)
    sys.stdin.read()
    return compared(expected(size), receive(link))


resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
if sys.argv[1] == "serve":
    serve(*sys.argv[2:])
else:
    print(globals()[sys.argv[1]](*map(int, sys.argv[3:])))
