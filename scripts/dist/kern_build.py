"""The build backend (PEP 517 and 660) of the Python package.

A wheel is the package and the binary that scripts/dist/binary makes. Off Linux it has no binary,
and the package explains that when it is used.
"""

from __future__ import annotations

import base64
import csv
import gzip
import hashlib
import io
import os
import re
import struct
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

TOP = Path(__file__).resolve().parents[2]
PACKAGE = TOP / "lib/bindings/python/kern_sandbox"
PROJECT = tomllib.loads((TOP / "pyproject.toml").read_text("utf-8"))["project"]
VERSION = re.findall(r"^VERSION := (\S+)", (TOP / "Makefile").read_text("utf-8"), re.MULTILINE)[0]
STEM = f"{PROJECT['name'].replace('-', '_')}-{VERSION}"
INFO = f"{STEM}.dist-info"
ON_LINUX = sys.platform == "linux"

SOURCE = ["cmd", "lib", "man", "scripts", "Makefile", "install.sh", "pyproject.toml", "README.md", "LICENSE"]
NOT_SOURCE = {"__pycache__", "bin", "node", "pi"}
# The same source gives the same archive. Zip has no dates before 1980.
STAMP = max(int(os.environ.get("SOURCE_DATE_EPOCH", time.time())), 315532800)


def _walk(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.name not in NOT_SOURCE:
        for entry in sorted(path.iterdir()):
            if not entry.name.startswith("."):
                yield from _walk(entry)


def _metadata() -> bytes:
    fields = [
        ("Metadata-Version", "2.4"),
        ("Name", PROJECT["name"]),
        ("Version", VERSION),
        ("Summary", PROJECT["description"]),
        ("Keywords", ",".join(PROJECT["keywords"])),
        ("License-Expression", PROJECT["license"]),
        ("Requires-Python", PROJECT["requires-python"]),
        ("Description-Content-Type", "text/markdown"),
        *(("Classifier", classifier) for classifier in PROJECT["classifiers"]),
    ]
    for extra, needs in PROJECT["optional-dependencies"].items():
        fields.append(("Provides-Extra", extra))
        fields += [("Requires-Dist", f'{need}; extra == "{extra}"') for need in needs]
    head = "".join(f"{name}: {value}\n" for name, value in fields)
    return f"{head}\n".encode() + Path(TOP, PROJECT["readme"]).read_bytes()


def _entry_points(has_binary: bool) -> bytes:
    groups = dict(PROJECT["entry-points"])
    if not has_binary:
        groups["console_scripts"] = {"kern-mcp": "kern_sandbox._binary:mcp_main"}
    lines = []
    for group, points in groups.items():
        lines += [f"[{group}]\n", *(f"{name} = {target}\n" for name, target in points.items())]
    return "".join(lines).encode()


def _binary() -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch, "kern")
        status = subprocess.call(["sh", str(TOP / "scripts/dist/binary"), str(made)])
        if status:
            sys.exit(status)  # It has said why, and a traceback would bury that.
        return made.read_bytes()


def _platforms(binary: bytes) -> list[str]:
    """A static binary runs on any Linux of its architecture; another, only on one like its builder."""
    elf_interpreter = 3
    machine = {62: "x86_64", 183: "aarch64"}.get(int.from_bytes(binary[18:20], "little"))
    if machine:
        table, size, count = struct.unpack_from("<Q14xHH", binary, 32)
        if all(
            struct.unpack_from("<I", binary, table + i * size)[0] != elf_interpreter for i in range(count)
        ):
            return [f"{family}_{machine}" for family in ("manylinux2014", "manylinux_2_17", "musllinux_1_1")]
    return [re.sub(r"[-.]", "_", sysconfig.get_platform())]


def _record(files: dict[str, bytes]) -> bytes:
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
        rows.writerow([name, f"sha256={digest.decode()}", len(data)])
    rows.writerow([f"{INFO}/RECORD", "", ""])
    return text.getvalue().encode()


def _write_wheel(directory: str, files: dict[str, bytes], binary: bytes | None) -> str:
    if binary:
        # Copies, since a wheel holds no links; and not entry points, which would start Python first.
        files.update({f"{STEM}.data/scripts/{name}": binary for name in ("kern", "kern-mcp")})
    files[f"{INFO}/entry_points.txt"] = _entry_points(has_binary=bool(binary))
    platforms = _platforms(binary) if binary else ["any"]
    tags = "".join(f"Tag: py3-none-{platform}\n" for platform in platforms)
    pure = "false" if binary else "true"
    files[f"{INFO}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: kern\nRoot-Is-Purelib: {pure}\n{tags}".encode()
    files[f"{INFO}/METADATA"] = _metadata()
    files[f"{INFO}/licenses/LICENSE"] = (TOP / "LICENSE").read_bytes()
    if linked_in := os.environ.get("KERN_PREBUILT_LICENCES"):
        files.update({f"{INFO}/licenses/{path.name}": path.read_bytes() for path in _walk(Path(linked_in))})
    files[f"{INFO}/RECORD"] = _record(files)

    wheel = f"{STEM}-py3-none-{'.'.join(platforms)}.whl"
    with zipfile.ZipFile(Path(directory, wheel), "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name, time.gmtime(STAMP)[:6])
            entry.external_attr = (0o100755 if data is binary else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    Path(metadata_directory, INFO).mkdir(exist_ok=True)
    Path(metadata_directory, INFO, "METADATA").write_bytes(_metadata())
    return INFO


prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    files = {path.relative_to(PACKAGE.parent).as_posix(): path.read_bytes() for path in _walk(PACKAGE)}
    binary = _binary() if ON_LINUX else None
    if binary:
        files[f"{PACKAGE.name}/bin/kern"] = binary
    return _write_wheel(wheel_directory, files, binary)


def build_editable(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    binary = _binary() if ON_LINUX else None
    if binary:
        bundled = PACKAGE / "bin/kern"
        bundled.parent.mkdir(exist_ok=True)
        bundled.unlink(missing_ok=True)  # A binary that is running cannot be written.
        bundled.write_bytes(binary)
        bundled.chmod(0o755)
    return _write_wheel(wheel_directory, {f"{PACKAGE.name}.pth": bytes(PACKAGE.parent) + b"\n"}, binary)


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    def add(name: str, data: bytes, executable: bool = False) -> None:
        entry = tarfile.TarInfo(f"{STEM}/{name}")
        entry.size, entry.mtime, entry.mode = len(data), STAMP, 0o755 if executable else 0o644
        archive.addfile(entry, io.BytesIO(data))

    sdist = f"{STEM}.tar.gz"
    packed = gzip.GzipFile(Path(sdist_directory, sdist), "wb", mtime=STAMP)
    with packed, tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as archive:
        add("PKG-INFO", _metadata())
        for path in (path for name in SOURCE for path in _walk(TOP / name)):
            add(path.relative_to(TOP).as_posix(), path.read_bytes(), os.access(path, os.X_OK))
    return sdist
