#!/usr/bin/env bats
# Everyday programs work in a default box. "make test-programs" is the long comparison with a host.
# shellcheck disable=SC2016,SC2153,SC2154 # text for the box; the helpers set variables
load support/helpers

# Prints the threads that BLAS has started, and those that OpenMP would.
POOLS='
import ctypes, numpy, os
numpy.ones((300, 300)) @ numpy.ones((300, 300))
print(len(os.listdir("/proc/self/task")), ctypes.CDLL("libgomp.so.1").omp_get_max_threads())'

# quietly SCRIPT: it succeeds under a read-only HOME, with nothing on stderr.
quietly() {
    box --timeout 200 --workdir /tmp -e PATH=/usr/bin:/bin host sh -ec 'test ! -w "$HOME"; '"$1"
    is "$stderr" ""
    ended null 0
}

@test "numpy imports under a small PID cap, as BLAS and OpenMP follow it" {
    box --timeout 200 --pids-limit 4 host /usr/bin/python3 -c "$POOLS"
    ended null 0
    is "$output [$stderr]" "1 1 []"
}

@test "BLAS and OpenMP follow --cpus" {
    box --timeout 200 --cpus 1 host /usr/bin/python3 -c "$POOLS"
    is "$output" "1 1"
}

@test "BLAS and OpenMP use several cores where the caps have room, or the user says so" {
    [ "$(nproc)" -gt 1 ] || skip "this machine has one core"
    box --timeout 200 host /usr/bin/python3 -c "$POOLS"
    [ "${output% *}" -gt 1 ]
    [ "${output#* }" -gt 1 ]
    box --timeout 200 --pids-limit 8 -e OPENBLAS_NUM_THREADS=2 -e OMP_NUM_THREADS=2 host /usr/bin/python3 -c "$POOLS"
    is "$output" "2 2"
}

@test "matplotlib draws under a read-only HOME" {
    # On a busy machine it logs that building the font cache takes a while, as it does on a host.
    quietly 'python3 -c "
import logging
logging.getLogger(\"matplotlib.font_manager\").addFilter(lambda record: \"take a moment\" not in record.msg)
from matplotlib import pyplot
pyplot.title(\"text\")
pyplot.savefig(\"chart.png\")"
        head -c 4 chart.png | tail -c 3; ls .cache/matplotlib'
    has "$output" PNGfontlist
}

@test "pip keeps its cache under a read-only HOME" {
    quietly 'python3 -m pip cache dir'
    is "$output" /tmp/.cache/pip
}

@test "npm keeps its cache under a read-only HOME" {
    quietly 'mkdir package; echo "{\"name\":\"a\",\"version\":\"1.0.0\"}" >package/package.json; tar czf a.tgz package
        npm install --offline --no-audit --no-update-notifier ./a.tgz >/dev/null; ls node_modules .cache/npm'
    has "$output" _cacache
    has "$output" $'node_modules:\na'
}

@test "fontconfig keeps its cache under a read-only HOME" {
    quietly 'fc-match --format "%{file}\n" sans; ls .cache/fontconfig'
    has "$output" /usr/share/fonts/
    has "$output" .cache-
}

@test "tar unpacks files of another user, which become the caller's" {
    mkdir -p tree/dir out
    echo text >tree/dir/file
    chmod 640 tree/dir/file
    ln -s file tree/dir/link
    tar -C tree --owner 123456 --group 123456 --numeric-owner -cf files.tar dir
    box -v "$PWD/out:/out" host tar -x --same-owner -C /out <files.tar
    ended null 0
    is "$stderr" ""
    is "$(stat -c '%u %a' out/dir/file) $(<out/dir/link)" "$(id -u) 640 text"
}

@test "tar, git and Python set the setgid bit of a directory" {
    mkdir dir
    tar --mode 2775 -cf files.tar dir
    quietly 'tar -xp; git init -q --shared repository; ln -s /tmp/dir link; mkdir dir/below
        python3 -c "import os; os.chmod(\"link/../link\", 0o2750); os.fchmod(os.open(\"dir/below\", 0), 0o2700)"
        stat -c %a repository/.git/objects dir dir/below' <files.tar
    is "$(xargs <<<"$output")" "2775 2750 2700"
}

@test "so does a cell, forked or not" {
    for option in --quiet --no-warm; do
        jq -nc '{code: "import os; os.chmod(\"/tmp\", 0o2777); print(oct(os.stat(\"/tmp\").st_mode))"} | ., .' |
            kern cell "$option" host >events
        is "$(jq -j '.text // empty' events | xargs)" "0o42777 0o42777"
    done
}

@test "that gives no file the bit, and changes nothing that is read-only or outside the box" {
    mkdir -m 755 volume shown outside
    touch volume/file
    ln -s "$PWD/outside" volume/link
    mkdir -p volume/closed/below
    chmod 0 volume/closed
    box -v "$PWD/volume:/volume" -v "$PWD/shown:/shown:ro" -w /volume host /usr/bin/python3 -c '
import errno, os
for path, mode in ("file", 0o2755), (os.open("file", 0), 0o2755), (".", 0o6755), ("/shown", 0o2755), ("link", 0o2755), \
        ("closed/below", 0o2755):
    try:
        os.chmod(path, mode)
    except OSError as error:
        print(errno.errorcode[error.errno])'
    ended null 0
    chmod 755 volume/closed
    is "$(xargs <<<"$output") [$(find . -perm /6000)]" "EPERM EPERM EPERM EROFS ENOENT EACCES []"
}

@test "Node plans its heap by the cap, under a cgroup and under the watchdog" {
    for where in "" none; do
        KERN_CGROUP=$where box --timeout 200 host node -e 'const k = []
            for (let i = 0; i < 4000; i++) k[i % 20] = new Array(1e5).fill(i + .5)
            console.log(process.constrainedMemory() / 2 ** 20)'
        ended null 0
        is "$output" 512
    done
}

@test "DuckDB plans by the caps and spills, and scikit-learn finds the cores" {
    needs notebook
    for where in "" none; do
        KERN_CGROUP=$where box --timeout 200 --cpus 1 -v "$(realpath "$TOOLS/notebook/lib"):/opt/lib:ro" -v "$PWD:/work" \
            -w /work -e PYTHONPATH=/opt/lib host /usr/bin/python3 -c '
import duckdb
duckdb.execute("set enable_progress_bar = false")
print(*duckdb.sql("select current_setting($$memory_limit$$), current_setting($$threads$$)").fetchall()[0])
duckdb.sql("create table t as select hash(range) a, hash(range + 1) b from range(45000000)")
print(*duckdb.sql("select count(*) > 0 from duckdb_temporary_files()").fetchall()[0])'
        ended null 0
        is "$output" $'409.5 MiB 1\nTrue'
    done
    box --timeout 200 -v "$(realpath "$TOOLS/notebook/lib"):/opt/lib:ro" -e PYTHONPATH=/opt/lib host /usr/bin/python3 -c '
from sklearn.cluster import KMeans
print(KMeans(1).fit([[1], [3]]).cluster_centers_)'
    is "$output [$stderr]" "[[2.]] []"
}

@test "/sys has the CPUs and the caps, and nothing else, and cannot be written" {
    for option in --quiet --writable; do
        box "$option" -m 64M --cpus 0.5 "$SMALL" sh -c 'cd /sys; echo */* devices/*/*
            cat devices/system/cpu/online fs/cgroup/memory.max fs/cgroup/cpu.max
            for dir in . fs/cgroup devices/system/cpu; do mkdir $dir/new; done'
        is "$(xargs <<<"$output")" \
            "devices/system fs/cgroup devices/system/cpu $(</sys/devices/system/cpu/online) 67108864 50000 100000"
        is "$(grep -c Read-only <<<"$stderr")" 3
    done
}

@test "only root is told that a change to another user has worked" {
    box host /usr/bin/python3 -c 'import os; os.setuid(123456); print(os.getuid())'
    is "$output" 0
    box --user nobody host /usr/bin/python3 -c 'import os; os.setuid(65534); print("same"); os.setuid(0)'
    ended null 1
    is "$output" same
    has "$stderr" "Invalid argument"
}
