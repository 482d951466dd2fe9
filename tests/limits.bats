#!/usr/bin/env bats
# The caps, by whatever holds them for this user. Every test is bounded, in case its cap fails.
# EXPECT_LIMITS names the mechanisms for memory, PIDs and CPU, where the machine is known.
# shellcheck disable=SC2016,SC2154 # for the box's shell; set by the helpers
load support/helpers

setup_file() {
    pull_images
}

FORK_UP_TO_40='
import os, time
made = 0
try:
    for _ in range(40):
        if not os.fork():
            time.sleep(20)
            os._exit(0)
        made += 1
except BlockingIOError:
    pass
print(made)
'

mechanisms() {
    field '.limits | "\(.memory) \(.pids) \(.cpu)"'
}

without_cgroup() {
    echo "watchdog $([ "$(id -u)" = 0 ] && echo watchdog || echo rlimit) watchdog"
}

# cgroup_holding CONTROLLER V1_FILE V2_FILE PATTERN: prints cgroup1 or cgroup2 if the kernel shows such a limit in the
# cgroup of the box's sleep, and fails otherwise. A limit on a cgroup that this test is in too is not kern's.
cgroup_holding() {
    while IFS=: read -r _ controllers path; do
        case ,$controllers, in
        *,"$1",*) grep -Eqsx "$4" "/sys/fs/cgroup/$controllers$path/$2" && echo cgroup1 && return ;;
        ,,) grep -Eqsx "$4" "/sys/fs/cgroup$path/$3" && echo cgroup2 && return ;;
        esac
    done < <(grep -vxFf /proc/self/cgroup "/proc/$(sleepers)/cgroup")
    return 1
}

# The disk cap tells the box from other writers by free space first, so each test has a filesystem to itself.
# on_own_disk SCRIPT: with a tmpfs at $PWD/disk; sets $status.
on_own_disk() {
    mkdir disk
    export SMALL PYTHON VERDICT
    status=0
    KERN_CGROUP=none unshare -Urm bash -ec "mount -t tmpfs -o size=200M none disk; mkdir disk/volume; $1" || status=$?
}
CAPPED='kern run --disk 8M --timeout 2m --verdict "$VERDICT" -v "$PWD/disk/volume:/v"'

@test "the verdict says what held each cap, and the box's cgroup bears it out" {
    background kern run -m 64M --pids-limit 20 --cpus 1 --verdict "$VERDICT" "$SMALL" sleep "$MARK"
    kern=$!
    eventually sleepers
    read -r memory pids cpu <<<"$(without_cgroup)"
    memory=$(cgroup_holding memory memory.limit_in_bytes memory.max 67108864 || echo "$memory")
    pids=$(cgroup_holding pids pids.max pids.max '2[0-9]' || echo "$pids")
    cpu=$(cgroup_holding cpu cpu.cfs_quota_us cpu.max '[0-9]+( [0-9]+)?' || echo "$cpu")
    seen="$memory $pids $cpu"
    kill "$kern"
    wait "$kern" || true
    is "$(mechanisms)" "$seen"
    is "$(mechanisms)" "${EXPECT_LIMITS:-$seen}"
}

@test "none lifts a cap" {
    box -m none --pids-limit none --disk none "$SMALL" true
    ended null 0
    is "$(field '[.limits[]] | join(" ")')" "none none none none"
}

@test "--require-limits starts only under a cgroup" {
    box "$SMALL" true
    held=$(field .limits.memory)
    box --require-limits "$SMALL" echo started
    if [ "$held" = watchdog ]; then ended startup_failed 1; else is "$output" started; fi
    KERN_CGROUP=none box --require-limits "$SMALL" echo started
    ended startup_failed 1
    has "$stderr" "--require-limits"
    is "$output" ""
}

@test "a KERN_CGROUP that cannot be used is refused" {
    KERN_CGROUP=$PWD box "$SMALL" true
    ended startup_failed 1
    has "$stderr" "KERN_CGROUP=$PWD"
}

@test "memory under the cap is left alone, and its peak is reported" {
    box -m 128M "$PYTHON" python3 -c 'b = bytearray(80<<20)'
    ended null 0
    is "$(field '.peak_memory_bytes | . > 75 * 1048576 and . <= 128 * 1048576')" true
}

@test "a child over the cap ends the whole box" {
    box -m 16M "$SMALL" sh -c 'dd if=/dev/zero of=/dev/null bs=60M count=1; sleep 25'
    ended oom 137
}

@test "processes that are over the cap only together are oom" {
    box -m 64M "$PYTHON" python3 -c 'import os, time; os.fork(); os.fork(); b = bytearray(30<<20); time.sleep(25)'
    ended oom 137
}

@test "pages that forked processes share count once" {
    box -m 96M "$PYTHON" python3 -c 'import os, time; b = bytearray(50<<20); os.fork(); os.fork(); time.sleep(1)'
    ended null 0
}

@test "files in /tmp and /dev/shm count as memory" {
    for dir in /tmp /dev/shm; do
        box -m 16M "$SMALL" dd if=/dev/zero of=$dir/big bs=64k count=800
        ended oom 137
    done
}

@test "a memfd that nothing maps counts as memory" {
    box -m 32M "$PYTHON" python3 -c '
import os, time
fd = os.memfd_create("m")
for _ in range(100): os.write(fd, bytes(1 << 20))
time.sleep(25)'
    ended oom 137
}

# under_both FAULT CODE STEP...: memory/job.py at 128 MiB, under whatever holds the cap here and under the watchdog.
under_both() {
    for where in "${KERN_CGROUP:-}" none; do
        KERN_CGROUP=$where box -m 128M --timeout 3m "$PYTHON" python3 -c "$(<"$BATS_TEST_DIRNAME/memory/job.py")" "${@:3}"
        ended "$1" "$2"
    done
}

@test "the child of a vfork is no second copy" {
    [ -z "${SLOW:-}" ] || skip "it takes minutes under emulation"
    under_both null 0 0 heap=70 spawns=1000
}

@test "memory that is given up with MADV_FREE does not count" {
    under_both null 0 0.3 heap=30 given_up=300
}

@test "sockets, pipes and shared mappings count beside the rest" {
    under_both oom 137 20 sockets=300
    under_both oom 137 20 heap=104 pipes=32
    under_both oom 137 20 tmp=100 shared=100
    under_both null 0 0.3 mapped_tmp=100
}

@test "random mixes of memory get the same verdict from the watchdog and from a cgroup" {
    python3 "$BATS_TEST_DIRNAME/memory/mixes.py" "$PYTHON" "$([ -n "${SLOW:-}" ] && echo 4 || echo 16)"
}

@test "--cpu-timeout counts the CPU time of all processes, and no sleep" {
    box --cpu-timeout 1 --timeout 1m "$SMALL" sh -c 'sh -c "while :; do :; done" & while :; do :; done'
    ended timeout 137
    is "$(field '[.fault.setting, .cpu_ms >= 1000, .duration_ms < 60000] | join(" ")')" "cpu_timeout_s true true"
    has "$(field .fault.message)" "1s of CPU time; raise --cpu-timeout"
    box --cpu-timeout 1 "$SMALL" sleep 1.2
    ended null 0
    refuses 2 --cpu-timeout kern run --ulimit cpu=1 "$SMALL" true
}

@test "a kill by an inherited RLIMIT_CPU is a timeout" {
    status=0
    prlimit --cpu=2 kern run --verdict "$VERDICT" --timeout 2m "$SMALL" sh -c 'while :; do :; done' || status=$?
    ended timeout 137
    has "$(field .fault.message)" RLIMIT_CPU
}

@test "a mapped file and reserved address space are not memory" {
    head -c 100M /dev/zero >big
    box -m 48M --timeout 2m -v "$PWD/big:/big:ro" "$PYTHON" python3 -c '
import mmap
reserved = mmap.mmap(-1, 1 << 30, flags=mmap.MAP_PRIVATE)
file = open("/big", "rb")
print(sum(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)[::4096]))'
    ended null 0
}

@test "the PID cap refuses the fork after the last, and a note says so" {
    box --pids-limit 10 "$PYTHON" python3 -c "$FORK_UP_TO_40"
    ended null 0
    is "$output" 9
    has "$(field '.notes[]')" "--pids-limit"
}

@test "with no cgroup, memory and PIDs still hold, also for root" {
    export KERN_CGROUP=none
    box -m 128M --cpus 2 "$PYTHON" python3 -c 'bytearray(400<<20)'
    ended oom 137
    is "$(mechanisms)" "$(without_cgroup)"
    box --pids-limit 10 "$PYTHON" python3 -c "$FORK_UP_TO_40"$'if made > 9: time.sleep(20)'
    if [ "$(id -u)" = 0 ]; then
        ended killed 137
        has "$(field .fault.message)" "--pids-limit"
    else
        is "$output" 9
    fi
}

@test "--cpus holds a busy loop to its share" {
    # The loop prints its own CPU time, which the kernel counts in ticks of 10 ms, so the verdict is not the only witness.
    box --cpus 0.05 --timeout "$([ -z "${SLOW:-}" ] && echo 4 || echo 20)" "$SMALL" sh -c 'while read -r stat </proc/self/stat; do set -- $stat; echo $(((${14} + ${15}) * 10)); done'
    ended timeout 137
    share='.duration_ms * (if $ENV.SLOW then 0.4 else 0.15 end)'
    is "$(field ".cpu_ms > 0 and .cpu_ms < $share")" true
    is "$(field "$(tail -n 1 <<<"$output") < $share")" true
}

@test "one huge file is disk_full" {
    on_own_disk "$CAPPED"' "$SMALL" dd if=/dev/zero of=/v/big bs=1M count=60'
    ended disk_full 137
    has "$(field .fault.message)" "8 MiB"
}

@test "many small files are disk_full" {
    on_own_disk "$CAPPED"' "$SMALL" sh -c "mkdir -p /v/a/b; for n in \$(seq 4000); do echo >/v/a/b/\$n; done"'
    ended disk_full 137
}

@test "a deleted file that is held open is disk_full" {
    on_own_disk "$CAPPED"' "$SMALL" sh -c "exec >/v/gone; rm /v/gone; dd if=/dev/zero bs=1M count=60; sleep 60"'
    ended disk_full 137
}

@test "appending to a file that was there before is disk_full" {
    on_own_disk 'echo >disk/volume/log; sleep 0.1;'"$CAPPED"' "$SMALL" sh -c "dd if=/dev/zero bs=1M count=60 >>/v/log; sleep 60"'
    ended disk_full 137
}

@test "neither a large volume nor another writer is blamed on the box" {
    on_own_disk 'head -c 40M /dev/zero >disk/volume/old; sleep 0.1
        (until [ -e disk/volume/started ]; do sleep 0.05; done; head -c 60M /dev/zero >disk/other; touch disk/volume/done) &
        '"$CAPPED"' "$SMALL" sh -c "echo more >>/v/old; touch /v/started; until [ -e /v/done ]; do sleep 0.1; done; sleep 0.5"'
    ended null 0
    is "$(field .limits.disk)" watchdog
}

@test "files that are replaced by copies have not grown, whatever is written elsewhere" {
    on_own_disk 'for n in 1 2 3 4 5 6 7 8; do head -c 5M /dev/zero >disk/volume/$n; done
        (until [ -e disk/volume/started ]; do sleep 0.01; done; head -c 60M /dev/zero >disk/other; touch disk/done) &
        '"$CAPPED"' -v "$PWD/disk:/disk:ro" -w /v "$SMALL" sh -c "touch started
            until [ -e /disk/done ] && [ \$((rounds += 1)) -gt 1 ]; do for n in 1 2 3 4 5 6 7 8; do cp \$n new; mv new \$n; done; done"'
    ended null 0
}

@test "a directory that is closed, or moved about, hides no growth" {
    on_own_disk "$CAPPED"' -w /v "$SMALL" sh -c "mkdir a; exec >a/big; chmod 0 a; dd if=/dev/zero bs=1M count=60; sleep 60"'
    ended disk_full 137
    rmdir disk
    on_own_disk "$CAPPED"' -w /v "$SMALL" sh -c "mkdir -p a/b/c/d; while :; do mv a/b b; mv b a; done &
        dd if=/dev/zero of=a/big bs=1M count=60; sleep 60"'
    ended disk_full 137
}
