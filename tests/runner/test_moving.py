"""Where an object keeps its attributes differs between versions of Python, and moving.py must find them in each."""

import functools
import pathlib
import unittest

from cell_runner import moving


class Moving(unittest.TestCase):
    def test_each_kind_of_holder(self):
        old, new = (f"/session/{name}" for name in ("template", "child"))

        def copy():
            return f"{old}/.volume-0/file"

        class Settings:
            of_class = copy()

            def __init__(self):
                self.own, self.path = copy(), pathlib.Path(copy())

        def enclose(place):
            return lambda: place

        def places():
            return [
                Settings.of_class,
                settings.own,
                str(settings.path),
                *listed,
                keyed["key"],
                enclosed(),
                cached(),
            ]

        settings, listed, keyed, enclosed = Settings(), [copy()], {"key": copy()}, enclose(copy())
        cached = functools.lru_cache(4)(copy)
        for _ in range(100):  # the interpreter then specialises the look-ups
            places()
        moving.Move(old, has_imports=True).carry_out(new, ["/work"])
        self.assertEqual(places(), ["/work/file"] * 6 + [f"{new}/.volume-0/file"])


if __name__ == "__main__":
    unittest.main()
