"""usage: mixes.py IMAGE COUNT

Runs seeded mixes of job.py, well below and well above a cap, under the watchdog and under any cgroup.
"""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

CAP = 96
KINDS = ["heap", "tmp", "mapped_tmp", "shared", "memfd", "pipes", "sockets", "worker"]
PIPES_MAX = 16  # a user's pipes have an allowance for the whole machine


def mix(rng, total):
    kinds = rng.sample(KINDS, rng.randint(2, 4))
    weights = [rng.uniform(1, 2) for _ in kinds]
    sizes = {kind: int(total * weight / sum(weights)) for kind, weight in zip(kinds, weights)}
    surplus = max(0, sizes.get("pipes", 0) - PIPES_MAX)
    if surplus:
        sizes["pipes"] -= surplus
        sizes["heap"] = sizes.get("heap", 0) + surplus
    extras = rng.sample([("spawns", 20), ("forks", 2), ("given_up", 2 * CAP)], rng.randint(0, 2))
    # Pages that a fork shares can no longer be given up.
    steps = [*sizes.items(), *sorted(extras)]
    return [f"{kind}={amount}" for kind, amount in steps]


def verdict(image, steps, seconds, **variables):
    job = Path(__file__).with_name("job.py").read_text()
    command = ["kern", "run", f"--memory={CAP}M", "--timeout=3m", "--verdict=verdict.json", image]
    environment = os.environ | variables
    subprocess.run([*command, "python3", "-c", job, seconds, *steps], env=environment, check=False)
    outcome = json.loads(Path("verdict.json").read_text())
    return outcome["limits"]["memory"], (outcome["fault"] or {}).get("type", outcome["exit_code"])


def main(image, count):
    rng, wrong = random.Random(20261229), 0
    for number in range(int(count)):
        total, seconds, expected = (CAP * 1.5, "20", "oom") if number % 2 else (CAP * 0.55, "0.2", 0)
        steps = mix(rng, total)
        verdicts = dict([verdict(image, steps, seconds)])
        if "watchdog" not in verdicts:
            verdicts.update([verdict(image, steps, seconds, KERN_CGROUP="none")])
        wrong += set(verdicts.values()) != {expected}
        print(*steps, f"should end in {expected}:", verdicts)
    return wrong


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
