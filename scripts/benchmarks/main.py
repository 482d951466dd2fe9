"""Measures as the user that runs it, for table.py. scripts/bench provides the registry and the scratch space."""

import sys

import agents
import cells
import cluster
import images
import landlock
import lasting
import load
import peers
import podman
import projects
import start
import tracking

SECTIONS = {
    "start": start.bench,
    "stored": images.bench_stored,
    "pull": images.bench_pull,
    "podman": podman.bench,
    "run": cells.bench_run,
    "calls": cells.bench_calls,
    "prewarm": cells.bench_prewarm,
    "learned": cells.bench_imports,
    "peers": peers.bench,
    "landlock": landlock.bench,
    "kernel": cells.bench_kernel,
    "lasting": lasting.bench_calls,
    "port": lasting.bench_port,
    "idle": lasting.bench_idle,
    "import": cells.bench_import,
    "tracking": tracking.bench,
    "projects": projects.bench,
    "threads": cells.bench_threads,
    "load": load.bench_at_once,
    "memory": load.bench_memory,
    "mcp": agents.bench_mcp,
    "tools": agents.bench_tools,
    "batch": agents.bench_batch,
    "cluster": cluster.bench,
}

for name in sys.argv[1:] or SECTIONS:
    print(" ", name, file=sys.stderr)
    SECTIONS[name]()
