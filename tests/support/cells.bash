# shellcheck shell=bash
# For the suites that talk to kern-cell.

# cells [OPTIONS] [IMAGE] <<<REQUESTS: leaves the events in ./events.
cells() {
    kern cell "$@" >events
}

# code TEXT [JSON]: a request, with the keys of JSON added.
code() {
    jq -nc --arg code "$1" --argjson more "${2:-null}" '{$code} + $more'
}

# verdicts FILTER: one line for each verdict event.
verdicts() {
    jq -rc "select(.event == \"verdict\") | $1" events
}

# stream NAME: all that went to stdout or stderr.
stream() {
    jq -j --arg name "$1" 'select(.event == $name) | .text' events
}

# start_cell [OPTIONS] [IMAGE]: one that stays up. It sets CELL to its pid; "send" and "await" talk to it.
start_cell() {
    rm -f requests
    mkfifo requests
    : >events
    kern cell "$@" <requests >events 3>&- &
    CELL=$!
    STARTED+=("$CELL")
    exec 7>requests
    ANSWERS=0
}

send() {
    printf '%s\n' "$@" >&7
}

has_answers() {
    [ "$(grep -cE '^\{"event":"(verdict|error|ready)"' events)" -ge "$ANSWERS" ]
}

# Waits for the next verdict, error or ready event.
await() {
    ANSWERS=$((ANSWERS + 1))
    eventually has_answers
}

# ask REQUEST FILTER: prints that of its last event.
ask() {
    send "$1"
    await
    ANSWER=$(tail -n 1 events | jq -rc "$2")
    export ANSWER
}

stop_cell() {
    exec 7>&-
    wait "$CELL"
}

# forked_cells [OPTIONS] [IMAGE] <<<REQUESTS: as cells, once the template is ready. A call waits five seconds for that
# and then starts cold, and under emulation a template can take longer.
forked_cells() {
    local preamble
    start_cell "$@"
    for _ in $(seq 30); do
        ask "$(code pass '{"timeout_s":120}')" '.why_slow // .started'
        [ "$ANSWER" = "the template is not ready yet" ] || break
    done
    is "$ANSWER" forked
    preamble=$(wc -l <events)
    cat >&7
    stop_cell
    sed -i "1,${preamble}d" events
}

# below PID: the pids of all its descendants.
below() {
    for child in $(pgrep -P "$1"); do
        echo "$child"
        below "$child"
    done
}

# pythons PATTERN: the pids of the Python processes in $CELL's boxes whose ambient capabilities match.
pythons() {
    for pid in $(below "$CELL"); do
        ! grep -qszE "^Name:.python3.*CapAmb:.$1" "/proc/$pid/status" || echo "$pid"
    done
}

# Those that run cells, or wait for one.
interpreters() {
    pythons '0{16}'
}

templates() {
    pythons '0*[1-9]'
}

has_interpreters() {
    [ "$(interpreters | wc -l)" = "$1" ]
}

# are_gone PID...
are_gone() {
    for pid in "$@"; do
        ! grep -qs '^State:.[^Z]' "/proc/$pid/status" || return 1
    done
}

parent_of() {
    ps -o ppid= -p "$1" | xargs
}
