"""What the unchanged files of a workspace cost a call."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import kern_sandbox as kern
from cells import prints_one, runs_true, share_row
from timing import PYTHON, output, stored_image, sustained

FILES_PER_DIRECTORY = 100


def fill(workspace: Path, count: int) -> None:
    for number in range(count // FILES_PER_DIRECTORY):
        directory = workspace / str(number)
        if not directory.exists():
            directory.mkdir()
            for name in range(FILES_PER_DIRECTORY):
                (directory / str(name)).touch()
    # Writing them back would otherwise go on during the measurement.
    output(f"sync -f {workspace}")


def check_tracking(run_code: Callable[[str], kern.ExecutionResult]) -> None:
    """A time means nothing if it was had by missing changes."""
    files = [file.path for file in run_code("print(1, file=open('7/7', 'a'), flush=True)").files]
    if files != ["7/7"]:
        raise SystemExit(f"a call changed only 7/7, but its files are {files[:5]}")


def compare(workspace: Path, nothing: str, count: int, most: float | None) -> None:
    fill(workspace, count)
    beside = f"beside {count:,} unchanged files"
    with kern.Sandbox(PYTHON, workspace=workspace) as full, kern.Sandbox(PYTHON, workspace=nothing) as empty:
        own, peer = sustained(9, 0.4, runs_true(full), runs_true(empty))
        check_tracking(full.run_code)
        share_row(f"a call {beside}", own, "an empty workspace", peer, most)
        if most is None:
            return
        with full.kernel() as in_full, empty.kernel() as in_empty:
            own, peer = sustained(9, 0.4, prints_one(in_full.run_code), prints_one(in_empty.run_code))
            check_tracking(in_full.run_code)
        share_row(f"a kernel's cell {beside}", own, "an empty workspace", peer, most)


def bench() -> None:
    stored_image()
    with tempfile.TemporaryDirectory() as workspace, tempfile.TemporaryDirectory() as nothing:
        compare(Path(workspace), nothing, 20_000, 1.2)
        compare(Path(workspace), nothing, 200_000, None)
