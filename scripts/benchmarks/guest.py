"""usage: guest.py WHO ROOT

Prints the time of a start under cgroup v2. tests/guest/main runs this in the guest, once for each kind of login.
"""

import sys

from timing import bubblewrap, output, runner, take_turns

who, root = sys.argv[1:]
holder = output(f"kern run --verdict /dev/stdout rootfs:{root} /bin/true | jq -r .limits.memory")
if holder != "cgroup2":
    raise SystemExit(f"{who}, the memory cap is held by '{holder}', so this would not measure cgroup v2")
own, peer = take_turns(100, runner(["kern", "run", f"rootfs:{root}", "/bin/true"]), runner(bubblewrap(root)))
print(f"a start {who}: {own:.1f} ms, {own / peer:.2f}× bubblewrap's")
