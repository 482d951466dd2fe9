#!/usr/bin/env bats
# kern start, enter, ps and stop, and kern run --name.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031 # text for the shell in the box; set by the helpers, and in each test
load support/helpers

# start [OPTIONS] [IMAGE]: as $NAME, in a store and a TMPDIR of this test's own.
start() {
    fresh_store
    mkdir -p tmp
    export TMPDIR=$PWD/tmp
    NAME=box-$MARK
    kern start "$NAME" --persist-ttl 1m "$@" 3>&-
    STARTED+=("$(listed .pid)")
}

listed() {
    kern ps --json | jq -rc --arg name "$NAME" "select(.name == \$name) | $1"
}

nothing_is_left() {
    all_gone && [ -z "$(find tmp "$KERN_HOME/sandboxes" -mindepth 1)" ]
}

enter() {
    status=0
    output=$(kern enter --verdict "$VERDICT" "$@") || status=$?
}

@test "a named sandbox keeps its processes and files between commands, until it is stopped" {
    start host
    kern enter "$NAME" sh -c "echo kept >/tmp/file; sleep $MARK &"
    kern enter -d "$NAME" sleep "$MARK"
    is "$(kern enter "$NAME" cat /tmp/file)" kept
    is "$(listed '[.image, .persist, .processes, .memory_bytes > 0, .age_s < 60, .ports]')" '["host",true,2,true,true,[]]'
    has "$(kern ps | grep "^$NAME" | xargs)" "$NAME $(listed .pid) host"
    kern stop "$NAME"
    nothing_is_left
    refuses 1 "no sandbox is named $NAME" kern stop "$NAME"
    refuses 1 "no sandbox is named $NAME" kern enter "$NAME" true
}

@test "enter passes stdio whole, and gives the verdict and the exit code" {
    start host
    head -c 80M /dev/urandom >data
    is "$(kern enter "$NAME" cat <data | sha256sum)" "$(sha256sum <data)"
    run --separate-stderr kern enter -e A=b -w /tmp "$NAME" sh -c 'echo "$A"; pwd >&2; exit 3' </dev/null
    is "$status $output $stderr" "3 b /tmp"
    enter --timeout 0.2 "$NAME" sleep "$MARK"
    ended timeout 137
    enter "$NAME" absent
    ended exec_failed 127
    is "$(kern enter "$NAME" yes | head -n 1)" y
    is "$(echo 'echo "$0"' | kern enter "$NAME")" bash
    eventually is "$(listed .processes)" 0
}

@test "enter has a terminal when its caller does, with its size and Ctrl-C" {
    start host
    run python3 "$SUPPORT/terminal.py" $'\003' kern enter "$NAME" sh -c "tty; stty size; trap 'echo caught; exit 7' INT; echo ready; sleep $MARK"
    for part in /dev/pts/0 "31 97" caught "[exit 7]" "[mode restored]"; do
        has "$output" "$part"
    done
}

@test "a signal to enter goes to its command, and one that is killed takes its command along" {
    start host
    kern enter "$NAME" sh -c "sleep 1$MARK &"
    for signal in TERM KILL; do
        background kern enter --verdict "$VERDICT" "$NAME" sh -c "sleep $MARK; true"
        eventually sleepers
        kill -"$signal" $!
        wait $! || status=$?
        [ "$signal" = KILL ] || ended killed 143
        eventually eval '! sleepers'
    done
    is "$(listed .processes)" 1
}

@test "the same settings find the sandbox, and others are an error that names them" {
    mkdir folder other
    start --workspace folder -e TOKEN=first-secret host
    (cd folder && kern start "$NAME" --persist-ttl 1m --workspace . -e TOKEN=first-secret host)
    is "$(listed .pid)" "${STARTED[0]}"
    refuses 1 "--memory is 512 MiB there, and 1024 MiB here" \
        kern start "$NAME" --persist-ttl 1m --workspace other -m 1G --hostname other -e TOKEN=second-secret host
    for setting in --workspace --hostname --env; do
        has "$stderr" "$setting"
    done
    lacks "$stderr" secret
}

@test "of many that start one name at once, all get the same sandbox" {
    start host
    kern stop "$NAME"
    for i in 1 2 3 4 5 6; do
        echo "{\"argv\":[\"touch\",\"/tmp/$i\"]}" | kern cell --name "$NAME" --persist-ttl 1m host >"events.$i" 3>&- &
        clients+=($!)
    done
    wait "${clients[@]}"
    STARTED+=("$(listed .pid)")
    is "$(kern enter "$NAME" ls /tmp | xargs)" "1 2 3 4 5 6"
}

@test "a credential that is added while a shell has long been open is hidden, and one that a command makes is not" {
    mkdir folder
    start --timeout 3 --workspace folder host
    kern enter --timeout 1m "$NAME" sh -c 'echo TOKEN=own >.env'
    background kern enter --timeout 1m "$NAME" sh -c "sleep 4; touch open; sleep $MARK"
    eventually test -e folder/open
    echo TOKEN=yours >folder/.env.local
    is "$(kern enter --timeout 1m "$NAME" cat .env .env.local)" TOKEN=own
    kern stop "$NAME"
}

@test "it ends by itself after its time with no client, however busy its processes are" {
    start --persist-ttl 2 host
    kern enter "$NAME" sh -c "while :; do echo $MARK; sleep 0.01; done & sleep 3"
    is "$(kern enter "$NAME" echo alive)" alive
    eventually nothing_is_left
}

@test "one that is killed leaves nothing, and its name is free" {
    start host
    kern enter "$NAME" sh -c "touch /tmp/old; sleep $MARK &"
    kill -KILL "${STARTED[0]}"
    eventually nothing_is_left
    start host
    is "$(kern enter "$NAME" ls /tmp)" ""
}

@test "one that cannot start says why, and leaves nothing" {
    start host
    kern stop "$NAME"
    refuses 1 absent kern start "$NAME" oci:absent
    refuses 1 nobody-such kern start "$NAME" --user nobody-such host
    refuses 2 "expected up to 128 letters" kern start ../up host
    refuses 2 "kern enter" kern start "$NAME" host sleep
    run kern start "$NAME" --setup false host
    is "$status" 1
    eventually nothing_is_left
}

@test "no box is shown a sandbox's socket or its name, and they are closed to other users" {
    start host
    socket=$(<"$KERN_HOME/sandboxes/$NAME")
    [ -S "$socket" ]
    is "$(stat -Lc %a "$KERN_HOME/sandboxes" "$(dirname "$socket")" | xargs)" "700 700"
    is "$(kern run -v "$TMPDIR:/shown" host find /shown -type s)" ""
    refuses 1 "image store" kern run -v "$KERN_HOME/sandboxes:/shown" host true
}

@test "ps shows runs, with or without a name, and stop ends a named one" {
    fresh_store
    NAME=run-$MARK
    background kern run --name "$NAME" --verdict "$VERDICT" -p 8000 host sleep "$MARK" 2>/dev/null
    named=$!
    background kern run host sleep "$MARK"
    eventually eval '[ "$(sleepers | wc -l)" = 2 ]'
    is "$(listed '[.pid, .persist, .processes, .ports[0].port]')" "[$named,false,1,8000]"
    is "$(kern ps --json | jq -c "select(.pid == $!) | [.name, .image, .processes]")" '[null,"host",1]'
    refuses 1 "the name $NAME is taken" kern run --name "$NAME" host true
    refuses 1 "kern start makes a sandbox" kern enter "$NAME" true
    kern stop "$NAME"
    wait "$named" || status=$?
    ended killed 143
    is "$(ls "$KERN_HOME/sandboxes")" ""
}

@test "a store that a named sandbox has made takes images, and keeps their names" {
    start host
    kern pull --quiet "$SMALL" | kern unpack >/dev/null
    kern stop "$NAME"
    kern start "$NAME" --persist-ttl 1m --pull never "$SMALL" 3>&-
    kern image prune >/dev/null
    kern enter "$NAME" true
    kern stop "$NAME"
    has "$(kern image ls)" "$SMALL"
}

@test "kern exec points to kern enter" {
    refuses 2 "kern enter NAME" kern exec dev ls
}
