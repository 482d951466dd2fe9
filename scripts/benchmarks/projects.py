"""What the guards and a draft cost on a checkout."""

import tempfile
from pathlib import Path

import kern_sandbox as kern
from cells import prints_one, share_row
from timing import bound_row, output, ratio_row, runner, sustained, take_turns

FILES_PER_DIRECTORY = 8
FAN_OUT = 5


def fill(top: Path, count: int) -> None:
    """Directories nest as those of a source tree do."""
    directories = [top]
    for number in range(count // FILES_PER_DIRECTORY):
        directories.append(directories[number // FAN_OUT] / f"part{number}")
        directories[-1].mkdir(parents=True)
        for name in range(FILES_PER_DIRECTORY):
            (directories[-1] / f"module{name}.py").write_text(f"NUMBER = {number}\n")


def make_checkout(top: Path) -> None:
    fill(top, 5000)
    (top / ".npmrc").write_text("save-exact=true\n")
    output(f"cd {top}; git init -q; git add -A; git -c user.name=x -c user.email=x commit -qm 1")
    (top / ".env").write_text("TOKEN=secret\n")
    output(f"sync -f {top}")
    if output(f"kern run -v {top}:/w host cat /w/.env"):
        raise SystemExit("the .env is not hidden, so these times would mean nothing")


def bench() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        checkout, empty = Path(scratch, "checkout"), Path(scratch, "empty")
        empty.mkdir()
        make_checkout(checkout)
        ways = [["-v", f"{empty}:/w"], ["-v", f"{checkout}:/w"], ["--project", str(checkout)]]
        ways += [["--project", str(checkout), "--draft"], ["-v", f"{empty}:/w:draft"]]
        base, volume, project, draft, empty_draft = take_turns(
            150, *(runner(["kern", "run", *way, "host", "/bin/true"]) for way in ways)
        )
        bound_row("searching a volume of 5,000 files", volume - base, "ms", 5)
        ratio_row("`kern run --project`, 5,000 files", project, "an empty volume", base)
        ratio_row("`kern run --project --draft`, 5,000 files", draft, "an empty volume", base)

        with kern.Sandbox(project=checkout, draft=True) as drafted, kern.Sandbox(project=checkout) as real:
            own, peer = sustained(5, 0.4, prints_one(drafted.run_code), prints_one(real.run_code))
        share_row("a call in a draft", own, "no draft", peer)

        fill(empty / "node_modules", 100_000)
        output(f"sync -f {empty}")
        (own,) = take_turns(100, runner(["kern", "run", *ways[-1], "host", "/bin/true"]))
        ratio_row("`kern run` in a draft with 100,000 dependencies", own, "an empty draft", empty_draft)
