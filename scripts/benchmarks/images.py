"""Pulling, unpacking, derived images and the bytecode cache."""

import os
import time

from timing import PYTHON, bound_row, output, ratio_row, run, runner, take_turns

WORK = os.environ["TMPDIR"] + "/cold"
STRIP_BYTECODE = "find /usr -name __pycache__ -prune -exec rm -r {} +"


def shell(script: str) -> list[str]:
    return ["sh", "-ec", script]


def cold_pull(image: str) -> str:
    return f"export KERN_HOME={WORK}/store; kern pull -q {image} | kern unpack"


def clear() -> None:
    output(f"[ ! -e {WORK} ] || chmod -R u+rwX {WORK}; rm -rf {WORK}; mkdir {WORK}; sync -f {WORK}")


def measure(image: str) -> tuple[float, float]:
    """The milliseconds of one cold pull and unpack, and the peak MiB of each of the two, added."""
    clear()
    began = time.perf_counter()
    peaks = output(
        f"export KERN_HOME={WORK}/store; /usr/bin/time -f %M kern pull -q {image} 2>&1 >{WORK}/line;"
        f"/usr/bin/time -f %M kern unpack <{WORK}/line 2>&1 >/dev/null"
    )
    return (time.perf_counter() - began) * 1000, sum(map(int, peaks.split())) / 1024


def push_tenfold() -> str:
    """Ten copies of the Python image's files, each in its own directory and layer."""
    name = f"{os.environ['REGISTRY']}/kern/tenfold"
    if not output(f"skopeo inspect --tls-verify=false --raw docker://{name} 2>/dev/null || true"):
        clear()
        root = output(cold_pull(PYTHON)) + "/rootfs"
        output(f"""cd {WORK}; umoci init --layout oci; umoci new --image oci:big
            for n in $(seq 10); do
                tar -C {root} --transform "flags=rh;s,^,copy$n/," -cf layer.tar .
                umoci raw add-layer --image oci:big layer.tar
            done
            skopeo copy -q --dest-tls-verify=false oci:oci:big docker://{name}""")
    return name


def bench_pull() -> None:
    peers = (
        f"skopeo copy -q --src-tls-verify=false docker://{PYTHON} oci:{WORK}/oci:x;"
        f"umoci unpack --rootless --image {WORK}/oci:x {WORK}/bundle"
    )
    own, peer = take_turns(3, runner(shell(cold_pull(PYTHON))), runner(shell(peers)), between=clear)
    ratio_row("pulling and unpacking an image", own, "skopeo and umoci", peer, 0.5)
    span, memory = measure(PYTHON)
    bound_row("peak memory of a pull and unpack", memory, "MiB", 64)
    big_span, big_memory = measure(push_tenfold())
    bound_row("peak memory for ten times that image", big_memory, "MiB", 64)
    ratio_row("pulling and unpacking ten times that image", big_span, "the image itself", span)
    clear()


def bench_stored() -> None:
    derived = ["kern", "run", "-q", "--setup", STRIP_BYTECODE]
    run([*derived, PYTHON, "true"])
    for settings in output("ls $KERN_HOME/images/*/image.json").split():
        run(["flock", settings, "true"])  # the bytecode job
    imports = [PYTHON, "python3", "-c", "import json, re"]
    own, peer = take_turns(30, runner([*derived, *imports]), runner([*derived, "--no-pyc-cache", *imports]))
    ratio_row("`import json, re` on an image with no bytecode", own, "`--no-pyc-cache`", peer, 1 / 3)

    for what, command in ("stored", ["kern", "run"]), ("derived", derived):
        finds = runner([*command, "--print-chain", PYTHON, "/bin/true"])
        own, bare = take_turns(400, finds, runner(["kern", "run", "--print-chain", "host", "/bin/true"]))
        bound_row(f"finding a {what} image", own - bare, "ms", 0.3)

    clear()
    output(f"cd {WORK}; head -c 241M /dev/urandom | split -b 250K -a 3")
    with_files = ["kern", "run", "--setup", "true", "--setup-file", WORK, "--print-chain", "host", "true"]
    run(with_files)
    own, bare = take_turns(50, runner(with_files), runner(["kern", "run", "--print-chain", "host", "true"]))
    bound_row("finding an image with 988 set-up files, of 241 MiB", own - bare, "ms", 10)
    clear()
