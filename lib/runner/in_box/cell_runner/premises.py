"""When a fork of this interpreter is as good as one that starts in the box.

A template has an empty stand-in for each volume. What it has looked for there are its premises: kern-cell
forks a call from it only while the real volumes do not have those things either.
"""

import os
import sys

from .cell import workspace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

CARRIED_MAX = 4 << 20
# It is not started again after a fork, and its allocator does without.
HARMLESS_THREADS = {"jemalloc_bg_thd"}
# What the loader and the C library read as an interpreter starts, where no import can be seen to look.
READ_BY_C = ["/etc/localtime", "/etc/ld.so.cache", "/etc/ld.so.preload", "/usr/share/zoneinfo"]
READ_BY_C += ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib"]


class Unfit(Exception):
    """A fork would differ from a cold start. The message says why, of the import or the interpreter."""


def is_within(path: str, top: str) -> bool:
    return path == top or path.startswith(top.rstrip("/") + "/")


def read(path: str) -> bytes:
    with open(path, "rb", 0) as file:
        return file.read()


def parent_of(pid: str) -> "int | None":
    try:
        return int(read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return None


def stand_ins_of(volumes: "list[str]", temporary: str) -> "dict[str, str]":
    """Under Landlock: each directory that places.c has made for a template, and the volume that it stands for."""
    return {f"{temporary}/.volume-{number}": path for number, path in enumerate(volumes)}


class Premises:
    def __init__(
        self,
        volumes: "list[str]",
        scratch: "list[str]",
        own_fds: "set[int]",
        trial_fork: "Callable[[], None]",
    ) -> None:
        """`volumes` are the targets of the box's volumes, and `scratch` those of its tmpfs mounts."""
        self._targets = {os.path.realpath(target): target for target in volumes}
        self._scratch = [os.path.realpath(target) for target in scratch]
        self._stand_in_tops = list(self._targets)
        # Under Landlock the real volumes are in sight too, and the stand-ins are in here.
        self.temporary = os.environ.get("KERN_TMPDIR", "")
        if self.temporary:
            stand_ins = stand_ins_of(volumes, self.temporary)
            self._targets.update(stand_ins)
            self._stand_in_tops, self._scratch = list(stand_ins), [self.temporary]
        if os.path.ismount(cache := os.environ.get("XDG_CACHE_HOME", "")) and not self.on_volume(cache):
            self._scratch.append(os.path.realpath(cache))
        self._own_fds, self._trial_fork = own_fds, trial_fork
        self._stand_ins = self._listing(self._stand_in_tops)
        self._carried: dict[str, tuple[int, bytes | None]] = {}
        self._at_start = {name.partition(".")[0] for name in sys.modules}
        self._at_start |= {"sitecustomize", "usercustomize", "*.pth"}
        self._absent: set[str] = set()
        self.asked: set[str] = set()  # top-level names, by imports since the start
        self.required: list[str] = []  # the modules that a cell must import anyway
        self._look_back()

    def on_volume(self, path: str) -> "str | None":
        """The path from its volume's target, as kern-cell knows that."""
        real = os.path.realpath(path) if not is_within(path, workspace) or ".." in path else path
        tops = [top for top in self._targets if is_within(real, top)]
        top = max(tops, key=len, default="")
        return self._targets[top] + real[len(top) :] if top else None

    def may_change(self, path: str) -> bool:
        return bool(self.on_volume(path)) or any(is_within(path, top) for top in self._scratch)

    def rely_on_absence(self, path: str) -> None:
        found = self.on_volume(os.path.abspath(path))
        if found and not os.path.isdir(path):
            self._absent.add(found)

    def _look_back(self) -> None:
        """At what the interpreter has looked for on its way up."""
        for entry in os.environ.get("PATH", "").split(":"):
            self.rely_on_absence(os.path.join(entry, "python3"))
        site = sys.modules.get("site")
        for folder in [site.getusersitepackages(), *site.getsitepackages()] if site else []:
            self.rely_on_absence(folder)
        for path in filter(None, [*READ_BY_C, *os.environ.get("LD_LIBRARY_PATH", "").split(":")]):
            if self.on_volume(path) or any(is_within(top, os.path.realpath(path)) for top in self._targets):
                raise Unfit(f"a volume changes {path}")

    def _listing(self, tops: "list[str]") -> "dict[str, tuple[int, int]]":
        """The mode and size of all below them, but not of what is on another mount."""
        found, mounts = {}, {*self._targets, *self._scratch}
        pending = [top for top in tops if os.path.isdir(top)]
        while pending:
            for entry in os.scandir(pending.pop()):
                if entry.path not in mounts:
                    info, is_dir = entry.stat(follow_symlinks=False), entry.is_dir(follow_symlinks=False)
                    found[entry.path] = info.st_mode, 0 if is_dir else info.st_size
                    pending += [entry.path] * is_dir
        return found

    def check(self) -> None:
        """Raises Unfit if the interpreter has anything that a child would lack, or share with the others."""
        tasks = "/proc/self/task"
        if len(os.listdir(tasks)) > 1:
            self._trial_fork()  # BLAS ends its threads at a fork, and starts new ones when it needs them
        others = [task for task in os.listdir(tasks) if int(task) != os.getpid()]
        if {read(f"{tasks}/{task}/comm").decode().strip() for task in others} - HARMLESS_THREADS:
            raise Unfit("it leaves a thread running")
        # Its parent adopts every orphan. A lasting box and its other templates show in /proc too.
        parents = [parent_of(pid) for pid in os.listdir("/proc") if pid.isdigit()]
        if parents.count(os.getpid()) + parents.count(os.getppid()) > 1:
            raise Unfit("it leaves a process running")
        for fd in os.listdir("/proc/self/fd"):
            if int(fd) not in self._own_fds and os.path.lexists(f"/proc/self/fd/{fd}"):
                raise Unfit(f"it holds {os.readlink(f'/proc/self/fd/{fd}')} open")
        # "ms" is the kernel's flag for a mapping that is shared, and "sh" is for one that could be written.
        if b"s " in read("/proc/self/maps") and b" sh " in self._mapping_flags():
            raise Unfit("it holds shared memory")
        if os.getcwd() != workspace:
            raise Unfit("it changes the directory")
        if self._listing(self._stand_in_tops) != self._stand_ins:
            raise Unfit("it writes to a volume")
        self._check_not_covered()
        self._keep_scratch()

    def _mapping_flags(self) -> bytes:
        return b" ".join(line for line in read("/proc/self/smaps").splitlines() if line[:8] == b"VmFlags:")

    def _check_not_covered(self) -> None:
        """A volume inside the interpreter's own folders takes the place of some of its modules."""
        for top, target in self._targets.items():
            for entry in map(os.path.realpath, sys.path[1:]):
                name = top[len(entry) + 1 :].partition("/")[0].partition(".")[0]
                if is_within(top, entry) and (name in self._at_start or name in self.asked):
                    raise Unfit(f"the volume {target} lies among its modules")

    def _keep_scratch(self) -> None:
        """What is in /tmp and its kin, such as matplotlib's list of fonts, is made again in each box."""
        began = self._birth_of_box()  # what is older is the image's, in its cache
        everything = self._listing(self._scratch).items()
        listing = {path: info for path, info in everything if os.lstat(path).st_ctime_ns >= began}
        if sum(size + 4096 for _, size in listing.values()) > CARRIED_MAX:
            raise Unfit(f"it leaves more than {CARRIED_MAX >> 20} MiB in /tmp")
        for path in listing:
            if os.path.islink(path) or not (os.path.isdir(path) or os.path.isfile(path)):
                raise Unfit(f"it leaves the special file {path}")
        self._carried = {
            path: (mode & 0o1777, None if os.path.isdir(path) else read(path))
            for path, (mode, _) in sorted(listing.items())
        }

    def _birth_of_box(self) -> int:
        return 0 if self.temporary else os.stat("/dev/pts").st_ctime_ns

    def restore_scratch(self, temporary: str = "") -> None:
        """Under Landlock, into `temporary`. In a lasting box, earlier calls have had their say on those paths."""
        began = self._birth_of_box() if self._carried else 0
        for old, (mode, contents) in self._carried.items():
            path = temporary + old[len(self.temporary) :]
            try:
                if contents is None:
                    os.makedirs(path, mode, exist_ok=True)
                elif not os.path.lexists(path) or os.lstat(path).st_ctime_ns < began:
                    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
                        file.write(contents)
            except (PermissionError, FileExistsError, NotADirectoryError):
                continue

    def facts(self) -> "Iterator[str]":
        """For kern-cell, whose premises.h lists the kinds."""
        for entry in sys.path:
            if found := self.on_volume(entry):
                yield f"{'workspace' if entry == workspace and entry not in sys.path[1:] else 'searched'} {found}"
            elif os.path.isdir(entry):
                yield f"unchanged {os.stat(entry).st_ctime_ns} {entry}"
        standard = getattr(sys, "stdlib_module_names", None) or os.listdir(os.path.dirname(os.__file__))
        yield from (f"standard {name.partition('.')[0]}" for name in (*standard, *sys.builtin_module_names))
        yield from (f"absent {path}" for path in self._absent)
        yield from (f"early {name}" for name in self._at_start)
        yield from (f"asked {name}" for name in self.asked.difference(sys.builtin_module_names))
        yield from (f"loaded {name}" for name in sys.modules)
        yield from (f"required {name}" for name in self.required)
