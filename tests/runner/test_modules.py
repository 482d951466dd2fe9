"""The in-box runner's modules, imported as any others. What whole cells do is in tests/cases."""

import builtins
import contextlib
import os
import socket
import sys
import tempfile
import traceback
import unittest
import warnings
from pathlib import Path
from unittest import mock

from cell_runner import bootstrap, channel, learning, premises, script, split


def run(source):
    scope, (statements, last) = {}, split.split(source, "cell.py")
    for code in statements:
        exec(code, scope)  # noqa: S102
    return last and eval(last, scope), scope.get("x")


class Split(unittest.TestCase):
    def test_the_last_expression_is_found_wherever_it_starts(self):
        for source, expected in [
            ("", (None, None)),
            ("x = 1\nx + 1\n\n# end", (2, 1)),
            ("x = 1; x + 2", (3, 1)),
            ("x = 1\n(x,\n2)", ((1, 2), 1)),
            ("x = \\\n5", (None, 5)),
            ("x = @@@\n1 #@@@".replace("@", "'"), (None, "\n1 #")),
            ("if 1:\n    x = 1\n    x", (None, 1)),
            ("x = 1\rx", (1, 1)),
        ]:
            self.assertEqual(run(source), expected, source)

    def test_a_warning_is_given_once(self):
        with warnings.catch_warnings(record=True) as given:
            warnings.simplefilter("always")
            self.assertEqual(run("x = 1\nx is 1"), (True, 1))
        self.assertEqual(len(given), 1)

    def test_a_long_cell_is_sliced_and_keeps_its_line_numbers(self):
        source = "x = 0\n" + "if x >= 0:\n    x += 1\nelse:\n    x = -1\n" * 30
        with mock.patch.multiple(split, LONG=200, SLICE=100):
            self.assertGreater(len(split.split(source, "cell.py")[0]), 3)
            self.assertEqual(run(source + "x"), (30, 30))
            try:
                run(source + "1 / 0")
            except ZeroDivisionError as error:
                line = traceback.extract_tb(error.__traceback__)[-1].lineno
        self.assertEqual(line, 122)


class Channel(unittest.TestCase):
    def setUp(self):
        self.far, near = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.addCleanup(self.far.close)
        self.channel = channel.Channel()
        self.channel.adopt(near.detach())
        self.addCleanup(os.close, self.channel.fd)

    def test_a_frame_comes_in_packets(self):
        for packet in b"+3:a:", b"Cb0:":
            self.far.send(packet)
        kind, fields = self.channel.receive()
        self.assertEqual((kind, list(map(bytes, fields))), (b"C", [b"a:b", b""]))

    def test_a_long_one_goes_in_packets_that_each_have_the_token(self):
        self.assertTrue(self.channel.send(b"R", bytes(70_000)))
        first, second = self.far.recv(1 << 17), self.far.recv(1 << 17)
        self.assertEqual(
            (len(first), first[:23], second[:17]), (65000, b"0" * 16 + b"+70000:", b"0" * 16 + b"R")
        )
        self.assertEqual(len(first) + len(second), 70_006 + 2 * 17)

    def test_nothing_goes_to_a_file_that_has_taken_the_sockets_place(self):
        with tempfile.TemporaryFile() as file:
            os.dup2(file.fileno(), self.channel.fd)
            self.assertEqual((self.channel.send(b"D", b"0"), file.tell()), (False, 0))


class Bootstrap(unittest.TestCase):
    def test_modules_load_whatever_a_cell_has_done_to_the_builtins(self):
        package = bootstrap.Package({"a": b"from .b import size\nfrom . import b", "b": b"size = len('ab')"})
        with mock.patch.multiple(builtins, len=None):
            size = package.a.size
        self.assertEqual((size, package.a.b), (2, package.b))
        self.assertNotIn("cell_runner.a", sys.modules)


class Script(unittest.TestCase):
    def test_only_what_an_exit_would_finalize_counts(self):
        class Noisy:
            def __del__(self):
                pass

        suspended, ended = (n for n in (1, 2)), (n for n in ())
        next(suspended), list(ended)
        found = [
            script.has_finalizers([item], {type(item)})
            for item in (Noisy(), suspended, ended, sys.stdout, [])
        ]
        self.assertEqual(found, [True, True, False, False, False])


class Premises(unittest.TestCase):
    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.top = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        for name in "volume", "tmp":
            (self.top / name).mkdir()
        (self.top / "link").symlink_to("volume")
        self.premises = premises.Premises([f"{self.top}/link"], [f"{self.top}/tmp"], set(), None)

    def test_a_path_that_is_missed_on_a_volume_is_told_by_the_volumes_own_name(self):
        for name in "volume/settings", "volume", "tmp/other":
            self.premises.rely_on_absence(f"{self.top}/{name}")
        absent = [fact for fact in self.premises.facts() if fact.startswith("absent")]
        self.assertEqual(absent, [f"absent {self.top}/link/settings"])

    def test_a_watched_function_passes_for_the_real_one(self):
        seen = []
        watched = learning.Watched(os.stat, seen.append)
        holder = type("Holder", (), {"stat": watched})()
        self.assertEqual((holder.stat("/"), seen, watched.__name__), (os.stat("/"), ["/"], "stat"))
        self.assertIn(watched, os.supports_fd)


unittest.main()
