#!/usr/bin/env bats
# The stages alone and chained, and what a run leaves behind.
# shellcheck disable=SC2016,SC2317 # for the box's shell; called by name
load support/helpers

setup_file() {
    pull_images
}

# One line of Python for each kind of ending, with its verdict.
ENDINGS=(
    'null 0|print(1)'
    'null 137|exit(137)'
    'null 139|import ctypes; ctypes.string_at(0)'
    'timeout 137|while True: pass'
    'oom 137|bytearray(400<<20)'
    'escape_blocked 159|import ctypes; ctypes.CDLL(None).mount(0, 0, 0, 0, 0)'
    'killed 137|import os; os.kill(os.getpid(), 9)'
)

# each_ending FUNCTION: it gets the deadline, runs job.py, and sends the verdict to fd 3.
each_ending() {
    for ending in "${ENDINGS[@]}"; do
        echo "${ending#*|}" >job.py
        status=0
        "$1" "$([[ $ending == timeout* ]] && echo 0.5 || echo 50)" 3>"$VERDICT" || status=$?
        # shellcheck disable=SC2086 # two words
        ended ${ending%%|*}
    done
}

# The directories of the cgroups that a process is in and kern made.
cgroups_of() {
    grep '/kern-[0-9]*-[0-9a-f]*$' "/proc/$1/cgroup" | while IFS=: read -r _ controller path; do
        echo "/sys/fs/cgroup/$controller$path"
    done
}

none_exist() {
    for path in "$@"; do [ ! -e "$path" ] || return 1; done
}

@test "the documented chain gives every verdict" {
    image=$(kern-pull "$PYTHON" | kern-unpack)
    chain() {
        kern-verdict --timeout "$1" --verdict-fd 3 \
            kern-cgroup --memory 128M --pids-limit 256 \
            kern-ns --image "$image" --volume "$PWD:/workspace" \
            kern-seccomp \
            kern-exec --workdir /workspace -- python3 job.py
    }
    each_ending chain
}

@test "it gives the same with other programs between the host-side stages" {
    image=$(kern-pull "$PYTHON" | kern-unpack)
    chain() {
        kern-verdict --timeout "$1" --verdict-fd 3 env kern-cgroup --memory 128M --pids-limit 256 \
            env nice sh -c '"$@"; exit' sh kern ns --image "$image" --volume "$PWD:/workspace" \
            kern-seccomp kern-exec --workdir /workspace -- python3 job.py
    }
    each_ending chain
}

@test "the text of --print-chain gives the same" {
    chain() {
        sh -c "$(kern run --print-chain --timeout "$1" --verdict-fd 3 -m 128m -v "$PWD:/work space" -w '/work space' "$PYTHON" python3 job.py)"
    }
    each_ending chain
}

@test "a printed chain quotes its words, keeps secrets out, and works with no kern on PATH" {
    text=$(TOKEN=hunter2 PATH=/usr/bin:/bin "$(type -P kern)" run --print-chain -e TOKEN "$SMALL" sh -c 'echo "$0" $TOKEN' "it's \$a *")
    lacks "$text" hunter2
    is "$(TOKEN=hunter2 PATH=/usr/bin:/bin sh -c "$text")" "it's \$a * hunter2"
    has "$(kern run --print-chain host true)" "kern-verdict --timeout 30s --image-name host kern-cgroup --memory 512M --pids-limit 256 --disk 4G kern-ns"
    has "$(kern run -t --print-chain host true)" "--timeout 8h"
    refuses 2 "no stage can hold a --name" kern run --print-chain --name job host true
}

@test "each stage runs make alone, and adds no output" {
    printf 'all:\n\t@echo built\n' >Makefile
    for stage in kern-seccomp 'kern-cgroup --memory 1G' 'kern-verdict --timeout 20' 'kern-exec --no-box' "kern-ns --image host -v .:/src -w /src"; do
        # shellcheck disable=SC2086 # the stage's words
        is "$($stage make 2>&1)" built
    done
}

@test "kern exec with no stage ahead of it runs nothing on the host" {
    mkdir scratch
    refuses 2 "use kern enter NAME COMMAND for a named sandbox, kern run IMAGE rm for a fresh box, or --no-box" kern exec rm -r scratch
    refuses 2 --no-box kern-exec -- rm -r scratch
    [ -d scratch ]
    is "$(kern-seccomp kern-exec echo one) $(kern-verdict env kern exec echo two)" "one two"
}

@test "each stage does its job alone" {
    refuses 137 "kern: oom" kern-cgroup --memory 32M python3 -c 'bytearray(200<<20)'
    refuses 137 "kern: timeout" kern-verdict --timeout 0.2 sh -c "setsid sleep $MARK & sleep $MARK"
    all_gone
    is "$(kern-seccomp probe mount)" "Operation not permitted"
    is "$(A=1 kern-exec --no-box -e B=2 -w / -- sh -c 'echo "$A$B $PWD"; grep -c "^CapEff:.0*$" /proc/self/status' | xargs)" "2 / 1"
    is "$(kern-exec --no-box --keep-fd 8 ls /proc/self/fd 8</dev/null 9</dev/null | xargs)" "0 1 2 3 8"
    is "$(kern-ns --image host ls /proc/self/fd 8</ | xargs)" "0 1 2 3"
    run -127 kern-exec --no-box absent
}

@test "on the host, the filter does not pretend that a change of user worked" {
    is "$(kern-seccomp probe setuid 4242)" "$(probe setuid 4242)"
}

@test "a command under one verdict may use the stages many times" {
    run kern-verdict --verdict "$VERDICT" sh -c '
        kern-cgroup -m 64M kern-ns --image host true
        kern-cgroup -m 32M python3 -c "bytearray(200<<20)"; echo $?
        kern run "$0" absent; echo $?' "$SMALL"
    ended null 0
    is "$(grep -v ^kern <<<"$output" | xargs)" "137 127"
}

@test "the deadline and signals still reach a command that goes on after its box" {
    background kern-verdict --verdict "$VERDICT" sh -c 'kern-ns --image host true; trap "exit 9" USR1; sleep $0 & wait' "$MARK"
    kern=$!
    eventually sleepers
    kill -USR1 "$kern"
    wait "$kern" || status=$?
    ended null 9
    refuses 137 timeout kern-verdict --timeout 0.5 sh -c 'kern-ns --image host true; sleep 20'
}

@test "a stage's own error is startup_failed in the verdict" {
    run kern-verdict --verdict "$VERDICT" kern-ns --image absent true
    ended startup_failed 1
    run kern-verdict --verdict "$VERDICT" kern-cgroup --memory lots true
    ended startup_failed 2
}

@test "a cap that nothing holds gets a warning" {
    has "$(kern-cgroup --disk 1M true 2>&1)" "nothing holds the disk cap"
}

@test "a run leaves no process, cgroup, mount or file, however it ends" {
    mkdir work tmp
    fresh_store
    kern pull -q "$SMALL" | kern unpack
    kern run "$SMALL" true
    before=$(cat /proc/self/mountinfo && find "$KERN_HOME" work tmp)
    for ending in 'exit 0' 'mount -t tmpfs a /tmp' 'dd if=/dev/zero of=/dev/null bs=99M count=1' 'kill -9 $$' TERM KILL; do
        TMPDIR=$PWD/tmp background kern run -m 32M --cpus 1 -v work:/w "$SMALL" sh -c \
            "setsid sleep $MARK & until rm /w/go 2>/dev/null; do sleep 0.02; done; $ending"
        kern=$!
        eventually sleepers
        mapfile -t cgroups < <(cgroups_of "$(sleepers)")
        case $ending in TERM | KILL) kill "-$ending" "$kern" ;; *) touch work/go ;; esac
        wait "$kern" || true
        [ "$ending" != KILL ] || { eventually all_gone && eventually none_exist "${cgroups[@]}"; }
        all_gone
        none_exist "${cgroups[@]}"
    done
    is "$(cat /proc/self/mountinfo && find "$KERN_HOME" work tmp)" "$before"
}

@test "after a SIGKILL of all of kern's processes, the next run sweeps their cgroup" {
    background setsid kern run "$SMALL" sleep "$MARK"
    kern=$!
    eventually sleepers
    mapfile -t cgroups < <(cgroups_of "$(sleepers)")
    kill -KILL -- "-$kern"
    eventually all_gone
    swept() { kern run "$SMALL" true && none_exist "${cgroups[@]}"; }
    eventually swept
}

@test "no box survives a SIGKILL of kern or its caller in the first 50 ms" {
    python3 - "$SMALL" "$MARK" <<'END'
import subprocess, sys, time
command = ["kern", "run", "--timeout", "55", sys.argv[1], "sleep", sys.argv[2]]
for step in range(40):
    for caller in [], ["sh", "-c", '"$@"; true', "sh"]:
        process = subprocess.Popen(caller + command, stderr=subprocess.DEVNULL, start_new_session=True)
        time.sleep(0.05 * (step / 40) ** 2)
        process.kill()
        process.wait()
END
    eventually all_gone
}

@test "a box outlives the thread that started it, and its caller only if asked" {
    python3 - "$SMALL" <<'END'
import subprocess, sys, threading
started = []
def start():
    started.append(subprocess.Popen(["kern", "run", sys.argv[1], "sh", "-c", "echo up; sleep 0.5"], stdout=subprocess.PIPE))
    started[0].stdout.readline()
thread = threading.Thread(target=start)
thread.start()
thread.join()
sys.exit(started[0].wait())
END
    sh -c 'kern run --outlive-caller --verdict "$1" "$0" sleep 0.5 &' "$SMALL" "$VERDICT" 3>&-
    eventually test -s "$VERDICT"
    is "$(field .exit_code)" 0
}
