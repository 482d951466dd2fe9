#!/usr/bin/env bats
# kern cell --persist: what holds in a box that lasts. The guest runs these under cgroup v2 too.
# shellcheck disable=SC2016,SC2154 # text for the shell in the box; set by the helpers
load support/helpers
load support/cells

# script TEXT [JSON]: a request for sh.
script() {
    jq -nc --arg text "$1" --argjson more "${2:-null}" '{argv: ["sh", "-c", $text]} + $more'
}

# lasting [OPTIONS] <<<REQUESTS. The deadline leaves room for emulation.
lasting() {
    cells --persist --timeout 5m "$@" host
}

faults() {
    verdicts '.fault.type' | xargs
}

# The pids of "sleep $MARK" in the box.
count_sleepers() {
    script "pgrep -cf '^sleep $MARK' || true"
}

@test "a command and a forked cell are as confined as in a fresh box" {
    probe='grep -E "^(Cap|NoNewPrivs|Seccomp:|SigBlk|SigIgn)" /proc/self/status; ls /proc/self/fd /; cut -d: -f3 /proc/self/cgroup | sort -u
        cat /proc/self/oom_score_adj; ulimit -c; ulimit -n; umask; cat /proc/1/environ /proc/1/mem 2>&1; cat /proc/1/fd/4 2>&1; unshare -U true 2>&1'
    requests() {
        script "$probe"
        code "import subprocess; _ = subprocess.call($(jq -nc --arg text "$probe" '["sh", "-c", $text]'))"
    }
    requests | forked_cells --timeout 5m host
    fresh=$(stream stdout)
    requests | forked_cells --persist --timeout 5m host
    is "$(stream stdout | grep -vx var)" "$(grep -vx var <<<"$fresh")"
    has "$fresh" $'CapBnd:\t0000000000000000'
}

@test "the code cannot end or stop PID 1, and sees nothing of kern's beside it" {
    {
        code 1
        script "sleep $MARK & kill -KILL 1; kill -STOP 1; kill -TERM 1; until pgrep -x sleep >/dev/null; do :; done"
        script 'exec ps -eo comm='
    } | lasting
    is "$(stream stdout | xargs) $(verdicts .state_lost | xargs)" "kern-init sleep ps false false false"
    all_gone
}

@test "a deadline ends all that its call has started, however it hides, and nothing else" {
    {
        script "sleep $MARK &"
        script "(setsid sh -c 'env -i sleep $MARK &' &); while :; do sleep $MARK & sleep 0.1; done" '{"timeout_s":2}'
        count_sleepers
    } | lasting
    is "$(faults) $(stream stdout)" "null timeout null 1"
}

@test "so it does with a process that forks and exits as fast as it can" {
    hopper='import os, time\nend = time.time() + 60\nwhile time.time() < end and not os.fork(): open("beat", "w").close()'
    {
        script "python3 -c '$(printf %b "$hopper")'; sleep 60" '{"timeout_s":3}'
        script 'rm beat; sleep 0.5; ls'
    } | lasting
    is "$(faults) [$(stream stdout)] $(verdicts .notes | xargs)" "timeout null [] [] []"
}

@test "at the memory cap the largest call goes, with a cgroup and without" {
    for KERN_CGROUP in "" none; do
        export KERN_CGROUP
        hog='python3 -c "import time; x = b\"x\" * (200 << 20); time.sleep(200)"'
        {
            script "sleep $MARK &"
            script "sleep $MARK & $hog; echo survived"
            script "(while [ ! -e go ]; do sleep 0.1; done; $hog) &"
            script 'touch go; while pgrep -f "[t]ime.sleep" >/dev/null; do sleep 0.2; done; sleep 1'
            count_sleepers
        } | lasting --memory 96M
        is "$(faults) $(stream stdout | tail -n 1)" "null oom null null null 1"
        has "$(verdicts '.notes[]')" "what an earlier call had left running was ended as oom"
    done
}

@test "files in /dev/shm and /tmp cannot use up the memory for good" {
    {
        script 'head -c 150M /dev/zero >/tmp/large && head -c 150M /dev/zero >/dev/shm/large'
        script 'wc -c </tmp/large'
    } | lasting --memory 96M
    has "$(stream stderr)" "No space left on device"
    is "$(faults) $(stream stdout)" "null null $((150 << 20))"
}

@test "a box that is at its PID cap still runs the command that clears it" {
    {
        script "i=0; while [ \$i -lt 19 ]; do sleep $MARK & i=\$((i + 1)); done"
        script "sleep $MARK &"
        script 'for pid in /proc/[0-9]*; do case ${pid#/proc/} in 1 | $$) ;; *) kill "${pid#/proc/}" ;; esac; done'
        script 'sleep 1; sleep 0.1 | sleep 0.1 && echo forks'
    } | lasting --pids-limit 20
    is "$(faults) $(stream stdout)" "null null null null forks"
}

@test "the disk cap covers /tmp and the home, and a writer in the background" {
    {
        script "sleep $MARK &"
        script 'head -c 30M /dev/zero >~/large; sleep 60'
        script 'rm ~/large; (while [ ! -e go ]; do sleep 0.1; done; head -c 30M /dev/zero >/tmp/large; sleep 60) & echo $! >pid'
        script 'touch go; while kill -0 "$(cat pid)" 2>/dev/null; do sleep 0.2; done; sleep 0.5'
        count_sleepers
    } | lasting --disk 8M
    is "$(faults) $(stream stdout)" "null disk_full null null null 1"
    has "$(verdicts '.notes[]')" "was ended as disk_full"
}

@test "a forbidden syscall in the background ends what that call has left, from a command or a cell" {
    late='import ctypes, os, time\nwhile not os.path.exists("go"): time.sleep(0.05)\nctypes.CDLL(None).mount(0, 0, 0, 0, 0)'
    {
        script "sleep $MARK &"
        script "sleep $MARK & python3 -c '$(printf %b "$late")' &"
        code "import subprocess; subprocess.Popen(['sleep', '$MARK']); _ = subprocess.Popen(['python3', '-c', '$late'])"
        script 'touch go; while pgrep -f "[c]types" >/dev/null; do sleep 0.2; done; sleep 0.5'
        count_sleepers
    } | lasting
    is "$(faults) $(stream stdout)" "null null null null null 1"
    has "$(verdicts '.notes[]')" "was ended as escape_blocked: the code made the mount syscall"
}

@test "Python is forked while a server runs, learns its imports, and sees what a call puts in the home" {
    user_site='python3 -c "import site; print(site.getusersitepackages())"'
    {
        script "sleep $MARK &"
        for _ in 1 2 3; do code $'import decimal, sys\nprint(end="")'; done
        script 'sleep 2'
        code $'import decimal\nprint(end="")'
        script "d=\$($user_site); mkdir -p \$d; echo 'print(\"mine\")' >\$d/mine.py"
        code 'import mine'
    } | forked_cells --persist --timeout 5m host
    is "$(verdicts '"\(.started) \(.why_slow)"' | sed -n 6p) $(stream stdout)" "forked null mine"
}

@test "cells at once each keep their own source, and leave nothing in /dev/shm" {
    {
        code $'import time\ntime.sleep(1)\nraise KeyError("first")' '{"id":1}'
        code 'raise KeyError("second")' '{"id":2}'
        script 'while pgrep python3 >/dev/null || [ ! -e seen ]; do sleep 1; touch seen; done; sleep 0.5; ls -A /dev/shm' '{"id":3}'
    } | lasting --concurrency 3
    has "$(verdicts 'select(.id == 1) | .error.traceback')" 'raise KeyError("first")'
    is "$(stream stdout)" ""
}

@test "a credential that appears while a server runs is hidden from the next call" {
    mkdir folder
    start_cell --persist --timeout 5m --workspace folder host
    send "$(script "sleep $MARK" '{"background":true}')"
    ask "$(script 'echo made >mine.txt')" .exit_code
    echo SECRET=1 >folder/.env
    ask "$(script 'cat .env mine.txt')" .exit_code
    is "$(stream stdout)" made
    stop_cell
}

@test "a volume that the host replaces is the new one in the next call, and as read-only as before" {
    look=$(code 'import os; print(open("/settings").read(), os.access("locked", os.W_OK), open("/notes").read())')
    for kind in --persist --kernel; do
        mkdir -p folder/locked
        printf 1 | tee settings >notes
        start_cell "$kind" --timeout 5m --workspace folder -v folder/locked:/workspace/locked:ro -v settings:/settings:ro -v notes:/notes host
        ask "$look" .state_lost
        rmdir folder/locked && mkdir folder/locked
        printf 2 >new && mv new settings
        ask "$look" .state_lost
        printf 3 >new && mv new notes
        ask "$look" .state_lost
        is "$(stream stdout | xargs) $(verdicts .state_lost | xargs)" "1 False 1 2 False 1 2 False 3 false false true"
        has "$(verdicts '.notes[]')" "what was mounted on /notes has been replaced"
        stop_cell
    done
}

@test "in a draft, what a process writes between calls stays in the draft" {
    mkdir folder
    {
        script '(sleep 0.3; echo late >late.txt; touch /tmp/written) &'
        script 'while [ ! -e /tmp/written ]; do sleep 0.1; done'
    } | lasting --project folder --draft 2>/dev/null
    is "$(ls folder)" ""
    kern draft apply folder
    is "$(<folder/late.txt)" late
}

@test "a draft can be discarded and applied while its box lasts" {
    mkdir folder
    start_cell --persist --timeout 5m --project folder --draft host 2>/dev/null
    ask "$(script "echo 1 >dropped; sleep $MARK &")" .exit_code
    kern draft discard folder
    ask "$(script 'ls; echo 2 >kept')" .exit_code
    kern draft apply folder
    ask "$(script 'cat kept; echo 3 >later')" .state_lost
    is "$(stream stdout) $ANSWER $(ls folder)" "2 false kept"
    sleepers
    stop_cell
}

@test "the root of --writable lasts, on a disk" {
    {
        script 'mkdir /made && head -c 150M /dev/zero >/made/large'
        script 'wc -c </made/large'
    } | lasting --writable --memory 96M
    is "$(faults) $(stream stdout)" "null null $((150 << 20))"
}

@test "where TMPDIR is in memory, the box's files are kept in the store, and go with it" {
    fresh_store
    memory=$(mktemp -d /dev/shm/kern-test.XXXXXX)
    script 'head -c 150M /dev/zero >/tmp/large && echo written' | TMPDIR=$memory lasting --memory 96M
    rmdir "$memory"
    is "$(stream stdout) [$(ls "$KERN_HOME/scratch")]" "written []"
}

@test "when the box or its supervisor is killed, the next verdict says so, and a new box has the files" {
    start_cell --persist --timeout 5m host
    for victim in '^kern-init' '^kern-sup'; do
        ask "$(code 'print(end="")')" .started
        ask "$(script "echo kept >/tmp/file; sleep $MARK &")" .state_lost
        is "$ANSWER" false
        eventually sleepers
        init=$(ps -o ppid= -p "$(sleepers)" | xargs)
        pid=$([ "$victim" = '^kern-init' ] && echo "$init" || ps -o ppid= -p "$init" | xargs)
        grep -qa "$victim" "/proc/$pid/cmdline"
        kill -KILL "$pid"
        eventually all_gone
        sleep 0.5
        ask "$(code 'open("/tmp/file").close()')" '[.state_lost, .exit_code, .why_slow // .started]'
        # Under emulation, a new template can take longer to start than a call waits for it.
        [ -z "${SLOW:-}" ] || ANSWER=${ANSWER/the template is not ready yet/forked}
        is "$ANSWER" '[true,0,"forked"]'
    done
    stop_cell
}

@test "without --persist, a call is told that its background processes were killed" {
    {
        script "sleep $MARK & sleep 0.2"
        code "import subprocess; _ = subprocess.Popen(['sleep', '$MARK'])"
        code $'import multiprocessing as m\nif __name__ == "__main__":\n    with m.get_context("spawn").Pool(1) as p: p.map(abs, [1])'
        script true
        script true '{"background":true}'
    } | cells --timeout 5m host
    is "$(verdicts '.notes | map(select(contains("--persist"))) | length' | xargs)" "1 1 0 0"
    is "$(tail -n 1 events | jq -r .setting)" persist
}

@test "a call's cwd and env are its own, in any sandbox" {
    for options in --persist --quiet; do
        {
            script 'mkdir sub'
            script 'echo "$PWD $A"' '{"cwd":"sub","env":{"A":"x y"}}'
            code 'import os; print(os.getcwd(), os.environ["TZ"], os.path.exists(__file__))' '{"cwd":"/workspace/sub","env":{"TZ":"UTC"}}'
            script 'echo "$PWD [$A]"'
            script true '{"cwd":"absent"}'
        } | cells --timeout 5m "$options" host
        is "$(stream stdout)" $'/workspace/sub x y\n/workspace/sub UTC True\n/workspace []'
        is "$(verdicts '.fault | select(.) | [.type, .setting]')" '["startup_failed","cwd"]'
    done
}
