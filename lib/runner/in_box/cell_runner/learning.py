"""Imports in a template: watches what they do that a fork would not do again, and renews what must differ."""

import builtins
import gc
import io
import os
import sys

from . import hooks, script
from .premises import Premises, Unfit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Watched:
    """Stands in for a function, also as a member of a class or of a set such as os.supports_fd."""

    def __init__(self, function: "Any", note: "Callable[..., None]") -> None:
        self.function = function
        self.note: Callable[..., None] | None = note

    def __call__(self, *arguments: "Any", **options: "Any") -> "Any":
        if self.note:
            self.note(*arguments[:1])
        return self.function(*arguments, **options)

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.function, name)

    def __hash__(self) -> int:
        return hash(self.function)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.function


class Learning:
    def __init__(self, premises: Premises) -> None:
        self._premises = premises
        self._known = len(sys.modules)
        self._watched: list[Watched] = []
        self._objection = ""
        self._is_importing = False
        self._unseeded: dict[int, Any] = {}  # instances of random.Random
        self._real_seed: Any = None
        for owner, name in (
            (os, "stat"),
            (os, "lstat"),
            (os, "access"),
            (os, "open"),
            (builtins, "open"),
            (io, "open"),
        ):
            self._watch(owner, name, self._note_path)
        for name in "listdir", "scandir":
            self._watch(os, name, self._note_listing)
        self._adapters: dict[str, Callable[[Any], None]] = {
            "random": self._watch_random,
            "numpy.random": lambda module: self._forbid(module, "seed", "it seeds numpy.random"),
            "socket": lambda module: self._forbid(module, "getaddrinfo", "it uses the network"),
        }
        hooks.adapters.update(self._adapters)
        for name in self._adapters.keys() & sys.modules.keys():
            self._adapters[name](sys.modules[name])

    def _watch(self, owner: object, name: str, note: "Callable[..., None]") -> None:
        def note_once(*arguments: object) -> None:
            """The note's own calls are not the import's."""
            if self._is_importing:
                self._is_importing = False
                try:
                    note(*arguments)
                finally:
                    self._is_importing = True

        self._watched.append(Watched(getattr(owner, name), note_once))
        setattr(owner, name, self._watched[-1])

    def _forbid(self, owner: object, name: str, objection: str) -> None:
        self._watch(owner, name, lambda *_: setattr(self, "_objection", objection))

    def _note_path(self, path: "Any" = None) -> None:
        if isinstance(path, (str, bytes, os.PathLike)) and "\0" not in os.fsdecode(path):
            self._premises.rely_on_absence(os.fsdecode(path))

    def _note_listing(self, path: "Any" = ".") -> None:
        if isinstance(path, int) or not self._premises.on_volume(os.path.abspath(os.fsdecode(path or "."))):
            return
        caller = sys._getframe(3).f_globals.get("__name__", "")
        if "metadata" in caller or "pkg_resources" in caller:
            self._premises.asked.add("*-info")
        else:
            self._objection = "it lists a volume"

    def _watch_random(self, random: "Any") -> None:
        self._forbid(random, "seed", "it seeds the random module")
        self._real_seed = real = random.Random.seed

        def seed(generator: "Any", a: object = None, *rest: object, **options: object) -> None:
            self._unseeded.pop(id(generator), None)
            if a is None:
                self._unseeded[id(generator)] = generator
            real(generator, a, *rest, **options)

        random.Random.seed = seed

    def load(self, module: str, member: str, is_required: str) -> None:
        """As `import module`, or with a member, as `from module import member`."""
        hooks.ImportWatch.on_search = self._premises.asked.add
        self._is_importing = True
        __import__(module, None, None, [member] if member else [])
        self._is_importing = False
        hooks.ImportWatch.on_search = None
        if self._objection:
            raise Unfit(self._objection)
        if is_required:
            self._premises.required.append(
                f"{module}.{member}" if f"{module}.{member}" in sys.modules else module
            )

    def end(self) -> None:
        """Puts the real functions back, also where a module has taken one under a name of its own."""
        for name in self._adapters:
            del hooks.adapters[name]
        for watched in self._watched:
            watched.note = None
        for module in list(sys.modules.values()):
            members = vars(module) if type(module) is type(sys) else {}
            members.update(
                {name: value.function for name, value in members.items() if type(value) is Watched}
            )
        if self._real_seed:
            sys.modules["random"].Random.seed = self._real_seed
        script.inherited.has_native_code = script.has_native_code(list(sys.modules)[self._known :])
        gc.collect()

    def renew(self) -> None:
        """In a child. The random module and tempfile notice a fork by themselves."""
        for generator in self._unseeded.values():
            generator.seed()
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed()
        if "torch.random" in sys.modules:
            sys.modules["torch.random"].seed()
        if "multiprocessing.process" in sys.modules:
            sys.modules["multiprocessing.process"].current_process().authkey = os.urandom(32)
