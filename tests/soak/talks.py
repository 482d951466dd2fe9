"""What a client may do on one connection. Each takes the connection and a test for a verdict's ending."""

import random
import time

import cells
from client import ending, require

SLEEP = {"argv": ["sleep", "100"], "timeout_s": 200}


def pause():
    time.sleep(random.uniform(0, random.choice((0.002, 0.03))))


def known_cell(stream, expect):
    cell = random.choice([cell for cell in cells.CELLS if cell.sh])
    expect(stream.ask(cells.request(cell, "sh")), cell.ending)


def echo(stream, expect):
    """No request gets the input or the output of another."""
    text = f"{random.random()}\n" * random.choice((1, 10000))
    verdict = stream.ask({"argv": ["cat"], "stdin": text})
    if expect(verdict, (None, 0)):
        require(verdict["output"] == text, f"cat gave {verdict['output'][:80]!r} for {text[:80]!r}")


def cancel_one(stream, expect):
    """Every connection uses the same ids, so a cancel that strays is noticed too."""
    stream.send(SLEEP | {"id": "doomed"})
    stream.send({"argv": ["sleep", "0.02"], "id": "spared"})
    pause()
    stream.send({"cancel": "doomed"})
    verdicts = {verdict.get("id"): verdict for verdict in (stream.read(), stream.read())}
    require(set(verdicts) == {"doomed", "spared"}, f"two requests got {verdicts}")
    expect(verdicts["doomed"], ("killed", 137))
    expect(verdicts["spared"], (None, 0))


def hang_up(stream, _):
    stream.send(SLEEP)
    pause()


def stop_writing(stream, _):
    """kern-cell closes the connection long before the program would end."""
    stream.send(SLEEP)
    pause()
    stream.finish()


def stop_reading(stream, _):
    stream.send({"argv": ["head", "-c", "3000000", "/dev/zero"]})
    stream.read("stdout")
    pause()


def half_a_line(stream, _):
    stream.socket.sendall(b'{"argv":["cat"],"stdin":"' + b"x" * random.choice((1, 300000)))
    pause()


def bad_line(stream, expect):
    answer = stream.ask({"code": 1})
    require(answer.get("kind") == "request", f"a bad request got {answer}")
    echo(stream, expect)


def kernel(stream, expect):
    answer, own = stream.ask({"open": {"kernel": True}}), random.random()
    require(answer["event"] == "ready", f"a kernel did not open: {answer}")
    if not expect(stream.ask({"code": f"assert 'own' not in dir(); own = {own}"}), (None, 0)):
        return
    verdict = stream.ask({"code": "print(globals().get('own'))"})
    if expect(verdict, (None, 0)):
        require(verdict["output"] == f"{own}\n" or verdict["state_lost"], f"a kernel forgot: {verdict}")
    if random.random() < 0.5:
        stream.send({"code": "import time; time.sleep(100)", "timeout_s": 200})
        pause()


TALKS = [known_cell, echo, cancel_one, hang_up, stop_writing, stop_reading, half_a_line, bad_line, kernel]


def expecting(excused=()):
    """The test returns whether the ending is the wanted one, and fails unless it is that or excused."""

    def expect(verdict, wanted):
        require(ending(verdict) in (wanted, *excused), f"wrong verdict, not {wanted}: {verdict}")
        return ending(verdict) == wanted

    return expect
