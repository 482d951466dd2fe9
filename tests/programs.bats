#!/usr/bin/env bats
# Everyday programs work in a default box. "make test-programs" is the long comparison with a host.
# shellcheck disable=SC2154 # set by "box"
load support/helpers

# Prints the threads that BLAS has started, and those that OpenMP would.
POOLS='
import ctypes, numpy, os
numpy.ones((300, 300)) @ numpy.ones((300, 300))
print(len(os.listdir("/proc/self/task")), ctypes.CDLL("libgomp.so.1").omp_get_max_threads())'

# quietly SCRIPT: it succeeds under a read-only HOME, with nothing on stderr.
quietly() {
    # shellcheck disable=SC2016 # for the box's shell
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

@test "tar unpacks a setgid directory with --allow-setid or --no-same-permissions" {
    mkdir dir
    tar --mode 2775 -cf files.tar dir
    box -w /tmp host tar -x <files.tar
    ended null 2
    has "$stderr" "Cannot change mode"
    box -w /tmp host sh -ec 'umask 022; tar -x --no-same-permissions; stat -c %a dir' <files.tar
    is "$output" 755
    box -w /tmp --allow-setid host sh -ec 'tar -x; stat -c %a dir' <files.tar
    is "$output" 2775
}

@test "only root is told that a change to another user has worked" {
    box host /usr/bin/python3 -c 'import os; os.setuid(123456); print(os.getuid())'
    is "$output" 0
    box --user nobody host /usr/bin/python3 -c 'import os; os.setuid(65534); print("same"); os.setuid(0)'
    ended null 1
    is "$output" same
    has "$stderr" "Invalid argument"
}
