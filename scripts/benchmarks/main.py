"""Prints one table, for the user that runs it. scripts/bench provides the registry and the scratch space."""

import sys

import images
import podman
import start
from timing import header

SECTIONS = {
    "start": start.bench,
    "stored": images.bench_stored,
    "pull": images.bench_pull,
    "podman": podman.bench,
}

header()
for name in sys.argv[1:] or SECTIONS:
    SECTIONS[name]()
