#!/usr/bin/env bats
# Published ports. Every listener and every client is on the loopback.
# shellcheck disable=SC2016,SC2154 # text for the shell in the box; "run" sets $stderr
# shellcheck disable=SC2030,SC2031 # each test is meant to have its own variables
load support/helpers
load support/cells

WIRE=(-v "$SUPPORT/wire.py:/wire.py:ro")
SERVE=(python3 /wire.py serve 127.0.0.1 8000)

# wire CHECK [NUMBER]: as a client of $AT.
wire() {
    python3 "$SUPPORT/wire.py" "$1" "$AT" "${@:2}"
}

greets() {
    [ "$(wire greeting)" = hello ]
}

is_refused() {
    [ "$(wire greeting)" = refused ]
}

free_port() {
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# launch COMMAND...: one that publishes a port of kern's choice. Sets RUN and AT when its program has printed a line.
launch() {
    : >out
    background "$@" >out 2>err
    RUN=$!
    eventually test -s out
    AT=$(chosen | head -n 1)
}

chosen() {
    sed -n 's/^kern.*: port [0-9]* of the box is at //p' err
}

# publish [OPTIONS]: a box with wire.py's server, and FORWARDER as well.
publish() {
    launch kern run --timeout 4m -p 8000 "${WIRE[@]}" "$@" host "${SERVE[@]}"
    FORWARDER=$(forwarders "$RUN")
}

forwarders() {
    ps -o pid=,comm= -p "$(below "$1" | paste -sd,)" | awk '$2 == "kern-port" { print $1 }'
}

# listeners PORT: their addresses, as the kernel spells them.
listeners() {
    awk -v port="$(printf %04X "$1")" '$4 == "0A" && split($2, at, ":") && at[2] == port { print at[1] }' /proc/net/tcp*
}

has_stayed_small() {
    local peak limit=8
    peak=$(awk '/^VmHWM/ { print $2 }' "/proc/$FORWARDER/status")
    [ "$PASS" != sanitized ] || limit=256
    [ "$peak" -lt $((limit * 1024)) ] || is "$peak KiB" "under $limit MiB"
}

# has_fds_for COUNT: of connections, at six each. It has eight of its own.
has_fds_for() {
    local fds=("/proc/$FORWARDER/fd/"*)
    [ "${#fds[@]}" -gt 3 ] && [ "${#fds[@]}" -le $((8 + 6 * $1)) ]
}

# Whether it has not been woken for a while, and has not been running either.
is_at_rest() {
    local before
    before=$(grep '^State\|ctxt' "/proc/$FORWARDER/status")
    sleep 0.1
    [[ $before == *sleeping* && $before == "$(grep '^State\|ctxt' "/proc/$FORWARDER/status")" ]]
}

# hold CHECK [NUMBER]: runs it until it has printed its first line. "let_go" then sets $output to its last.
hold() {
    rm -f cue && mkfifo cue
    : >held
    wire "$@" <cue >held 3>&- &
    HELD=$!
    exec 8>cue
    eventually test -s held
}

let_go() {
    exec 8>&-
    wait "$HELD"
    output=$(tail -n 1 held)
}

@test "each form of -p listens where it says, and on the loopback unless it says otherwise" {
    local port
    port=$(free_port)
    publish -p "$port:8000" -p "127.0.0.2:$port:8000/tcp" -p "[::1]:$port:8000" -p 127.0.0.3::8000 -p 0:8000
    is "$(listeners "${AT#*:}")" 0100007F
    is "$(listeners "$port" | sort | xargs)" "00000000000000000000000001000000 0100007F 0200007F"
    is "$(chosen | cut -d: -f1 | xargs)" "127.0.0.1 127.0.0.3 127.0.0.1"
    for AT in {127.0.0.1,127.0.0.2,'[::1]'}:"$port" $(chosen); do
        is "$AT $(wire greeting)" "$AT hello"
    done
    AT=127.0.0.4:$port is_refused
}

@test "a bad value of -p is a usage error" {
    for value in '' http 65536 -1 80:http 70000:80 8000-8001 80:; do
        refuses 2 "expected PORT, HOST_PORT:PORT or ADDRESS:HOST_PORT:PORT" kern run -p "$value" host true
    done
    for value in localhost:80:80 127.0.0.256:80:80 127.0.0.1:1:2:3 :80:80; do
        refuses 2 "expected an address of this machine" kern run -p "$value" host true
    done
    refuses 2 "no port 0" kern run -p 0 host true
    refuses 2 "only TCP" kern run -p 53/udp host true
    refuses 2 "only TCP" kern start -p 53/udp name host
    refuses 2 "only TCP" kern-ns -p 53/udp --image host true
    refuses 2 "leave out --publish" kern run -p 80 --network host host true
    refuses 2 "leave out --publish" kern-ns -p 80 --network host --image host true
    refuses 2 "leave out --publish" kern start -p 80 --network host name host
    refuses 2 "--persist" kern cell -p 80 host
}

@test "a port that cannot be had stops the run, and says what to do" {
    publish
    box -p "$AT:80" host echo ran
    ended startup_failed 1
    has "[$output] $(field .fault.message)" "[] listen on $AT: Address"
    refuses 1 "in use; give another host port" kern-ns -p "$AT:80" --image host true
    refuses 1 "in use; give another host port" kern start --persist-ttl 20s -p "$AT:80" "taken$MARK" host
    # shellcheck disable=SC2046 # many options
    refuses 1 "at most 64 ports" kern run $(printf -- '-p %s ' {1..65}) host true
    # A namespace whose loopback is down has no IPv6 address.
    refuses 1 "give an address of this machine" unshare -Urn kern run -p '[::1]:8000:80' host true
    refuses 1 "give a host port from 1024 up" unshare -n --map-user nobody --map-group nogroup kern run -p 80:80 host true
}

@test "a printed chain publishes too, through kern-ns" {
    local chain
    chain=$(kern run --print-chain -p 8000 "${WIRE[@]}" host "${SERVE[@]}")
    [[ $chain == *kern-ns*--publish*8000* ]] || is "$chain" "one with kern-ns --publish"
    launch sh -c "exec $chain"
    is "$(wire upload 100000)" "whole clean"
    FORWARDER=$(forwarders "$RUN")
    kill "$RUN"
    eventually are_gone "$FORWARDER"
    is_refused
}

@test "a server on ::1 alone is reached, and a port with no server gives a reset" {
    launch kern run -p 8000 -p 8001 "${WIRE[@]}" host python3 /wire.py serve ::1 8000
    is "$(wire download 100000)" "whole clean"
    AT=$(chosen | tail -n 1)
    is "$(wire greeting)" reset
}

@test "HTTP keeps its connection, and a server may have port 80" {
    echo hello >page
    launch kern run -p 80 -v "$PWD/page:/site/page:ro" host python3 -um http.server -p HTTP/1.1 -b 127.0.0.1 -d /site 80
    is "$(curl -fsS -w '%{num_connects}\n' "http://$AT/"{page,page,page} | xargs)" "hello 1 hello 0 hello 0"
}

@test "a WebSocket carries messages both ways, and closes in good order" {
    launch kern run -p 8000 host /usr/bin/python3 -c 'import asyncio, websockets
async def answer(link, *_):
    await link.send("welcome")
    async for message in link:
        await link.send(message[::-1])
async def main():
    async with websockets.serve(answer, "localhost", 8000):
        print("ready", flush=True)
        await asyncio.Future()
asyncio.run(main())'
    run /usr/bin/python3 -c 'import asyncio, os, sys, websockets
async def main():
    async with websockets.connect(f"ws://{sys.argv[1]}") as link:
        print(await link.recv())
        for message in "text", os.urandom(500_000):
            await link.send(message)
            print(await link.recv() == message[::-1])
        await (await link.ping())
    print(link.close_code)
asyncio.run(main())' "$AT"
    is "$output" $'welcome\nTrue\nTrue\n1000'
}

@test "either side can end its half, and go on reading" {
    publish
    is "$(wire upload 5000000)" "whole clean"
    is "$(wire upload_after_servers_end 5000000)" "0 0 clean, whole clean"
    eventually has_fds_for 0
}

@test "a reset arrives as a reset, after the data that came before it" {
    publish
    is "$(wire client_resets 300000)" "whole reset"
    is "$(wire server_resets 300000)" "whole reset"
    is "$(wire server_resets_an_upload)" reset
    is "$(wire server_resets_a_client_that_only_writes)" reset
    eventually has_fds_for 0
}

@test "500 connections at once pass, also under a soft limit of 1024 fds" {
    ulimit -Sn 1024
    [ "$(ulimit -Hn)" -ge 4096 ] || skip "the hard limit of fds is under 4096"
    publish --pids-limit 1024 --memory 1G
    is "$(wire together 500)" 500
    has_stayed_small
    eventually has_fds_for 0
}

@test "with few fds, further clients wait their turn" {
    launch prlimit --nofile=128 kern run -p 8000 "${WIRE[@]}" host "${SERVE[@]}"
    is "$(wire in_turn 300)" 300
}

@test "1 GiB passes each way unchanged, in bounded memory" {
    publish
    is "$(wire upload $((1 << 30)))" "whole clean"
    is "$(wire download $((1 << 30)))" "whole clean"
    has_stayed_small
    eventually has_fds_for 0
}

@test "readers that stall hold back their writers, cost no CPU, and hold up nobody else" {
    publish
    hold stall 4
    is "$(wire download 5000000)" "whole clean"
    has_stayed_small
    eventually has_fds_for 4
    eventually is_at_rest
    kill -KILL "$FORWARDER"
    let_go
    is "$output" reset
}

@test "the forwarder has no capability, and the box can neither see it nor leave through it" {
    local port
    port=$(free_port)
    launch kern run -p 8000 -p "$port:8001" "${WIRE[@]}" host sh -c 'cat /proc/[0-9]*/comm >/tmp/seen
        echo $(grep -c kern-port /tmp/seen) $(grep -c "^sh$" /tmp/seen) $(tail -n +2 /proc/net/route) \
            $(tail -n +3 /proc/net/dev | cut -d: -f1) $(python3 /wire.py greeting "$1") $(ls /proc/self/fd)
        exec sleep "$2"' sh "127.0.0.1:$port" "$MARK"
    is "$(<out)" "0 1 lo refused 0 1 2 3"
    eventually sleepers
    is "$(forwarders "$RUN" | wc -l)" 2
    is "$(wire greeting) $(AT=127.0.0.1:$port wire greeting)" "reset reset"
    for pid in $(forwarders "$RUN"); do
        is "$(awk '/^(Cap|NoNewPrivs)/ { print $2 }' "/proc/$pid/status" | uniq | xargs)" "0000000000000000 1"
        is "$(tail -n +3 "/proc/$pid/net/dev" | cut -d: -f1 | xargs)" lo
    done
}

@test "the port is free and no process is left, however kern ends" {
    for signal in TERM KILL; do
        publish
        local processes
        mapfile -t processes < <(below "$RUN")
        hold stall 1
        kill -"$signal" "$RUN"
        eventually are_gone "$RUN" "${processes[@]}"
        is_refused
        let_go
        is "$output" reset
        kern run -p "$AT:8000" host true
    done
}

@test "the next run can have the same port at once" {
    local port
    port=$(free_port)
    for _ in {1..20}; do
        kern run -p "$port:8000" host true
    done
}

is_asked_to_finish() {
    grep -q '^ShdPnd:.*4000$' "/proc/$1/status"
}

@test "an answer that is on its way when the program exits still arrives" {
    mkdir cues
    launch kern run -p 8000 "${WIRE[@]}" -v "$PWD/cues:/cues" -w /cues host "${SERVE[@]}" --once
    FORWARDER=$(forwarders "$RUN")
    hold late_reader 50000
    eventually test -e cues/paused
    kill -STOP "$FORWARDER"
    rm cues/paused
    eventually is_asked_to_finish "$FORWARDER"
    kill -CONT "$FORWARDER"
    wait "$RUN"
    let_go
    is "$output" "whole clean"
}

@test "an answer that cannot leave in time does not look complete" {
    mkdir cues
    launch kern run -p 8000 "${WIRE[@]}" -v "$PWD/cues:/cues" -w /cues host "${SERVE[@]}" --once
    FORWARDER=$(forwarders "$RUN")
    hold late_reader 50000
    eventually test -e cues/paused
    kill -STOP "$FORWARDER"
    rm cues/paused
    wait "$RUN"
    are_gone "$FORWARDER"
    let_go
    is "$output" "partial reset"
}

@test "kern start -p serves from call to call, and until kern stop" {
    fresh_store
    kern start web --persist-ttl 30s -p 8000 "${WIRE[@]}" host
    AT=$(kern ps --json | jq -rs 'flatten[] | select(.name == "web") | .ports[0].host')
    is "$(listeners "${AT#*:}") $(wire greeting)" "0100007F reset"
    kern enter -d web "${SERVE[@]}"
    eventually greets
    is "$(wire upload 100000)" "whole clean"
    FORWARDER=$(forwarders "$(kern ps --json | jq -rs 'flatten[] | select(.name == "web") | .pid')")
    [ -n "$FORWARDER" ]
    kern stop web
    is_refused
    are_gone "$FORWARDER"
}

# Sets AT. The answer is none that "ask" waits for.
publish_in_cell() {
    local id=$RANDOM$RANDOM
    send "{\"id\":\"$id\",\"publish\":8000}"
    eventually grep -q "$id" events
    AT=$(jq -r --arg id "$id" 'select(.id == $id) | .host' events)
}

# The code of a cell that leaves the server running.
LEAVE_SERVER='import subprocess as s; server = s.Popen("python3 /wire.py serve 127.0.0.1 8000".split(), stdout=s.PIPE); server.stdout.readline()'

@test "a lasting box keeps its published port, also when the box is replaced" {
    start_cell --persist "${WIRE[@]}" host
    publish_in_cell
    local first=$AT
    is "$(listeners "${AT#*:}") $(wire greeting)" "0100007F reset"
    ask "$(code "$LEAVE_SERVER")" .exit_code
    is "$(wire download 100000)" "whole clean"
    hold stall 1
    for pid in $(below "$CELL"); do
        ! grep -qsP '^NSpid:.*\t1$' "/proc/$pid/status" || kill -KILL "$pid" || true
    done
    let_go
    is "$output" reset
    ask "$(code "$LEAVE_SERVER")" .state_lost
    is "$ANSWER $(wire download 100000)" "true whole clean"
    publish_in_cell
    is "$AT" "$first"
    FORWARDER=$(forwarders "$CELL")
    is "$(wc -w <<<"$FORWARDER")" 1
    kill -KILL "$CELL"
    eventually are_gone "$FORWARDER"
    is_refused
}

@test "a kernel has ports without --persist, also when it is replaced" {
    start_cell --kernel "${WIRE[@]}" host
    publish_in_cell
    local first=$AT
    ask "$(code "$LEAVE_SERVER")" .exit_code
    is "$(listeners "${AT#*:}") $(wire download 100000)" "0100007F whole clean"
    ask "$(code 'import os; os._exit(1)')" .state_lost
    is "$ANSWER" true
    ask "$(code "$LEAVE_SERVER")" .exit_code
    is "$(wire download 100000)" "whole clean"
    publish_in_cell
    is "$AT" "$first"
    FORWARDER=$(forwarders "$CELL")
    is "$(wc -w <<<"$FORWARDER")" 1
    stop_cell
    is_refused
    are_gone "$FORWARDER"
}

@test "publish needs a box that stays and a port, and has nothing to do on the host's network" {
    cells host <<<'{"publish":8000}'
    has "$(jq -r '.event + " " + .message' events)" "error "
    has "$(<events)" "--persist"
    printf '{"publish":%s}\n' 0 65536 '"80"' 1.5 | cells --persist host
    is "$(jq -r 'select(.message | contains("from 1 to 65535")) | .event' events | xargs)" "error error error error"
    cells --persist --network host host <<<'{"publish":8000}'
    is "$(jq -r .host events)" 127.0.0.1:8000
}

@test "psql passes through a published port, and from a box to a listed port of the host" {
    local serve='PATH=$(printf %s: /usr/lib/postgresql/*/bin)$PATH
        initdb --no-sync -A trust -U tester "$1" >/dev/null && exec postgres -D "$1" -h 127.0.0.1 -p "$2" -k "" 2>&1'
    local port query=(-U tester -d postgres -XAtc 'select generate_series(1, 100000)')
    port=$(free_port)
    # PostgreSQL refuses to run as uid 0.
    background unshare --map-user nobody sh -c "$serve" sh "$PWD/data" "$port" >host.log
    local database=$!
    launch kern run -p 5432 --user nobody host sh -c "$serve" sh /tmp/data 5432
    eventually pg_isready -qh 127.0.0.1 -p "${AT#*:}"
    is "$(psql -h 127.0.0.1 -p "${AT#*:}" "${query[@]}" | cksum)" "$(seq 100000 | cksum)"

    eventually pg_isready -qh 127.0.0.1 -p "$port"
    box --egress-allow "127.0.0.1:$port" host psql -h 127.0.0.1 -p "$port" "${query[@]}"
    is "$(cksum <<<"$output")" "$(seq 100000 | cksum)"
    box --egress-allow 127.0.0.1:1 host psql -h 127.0.0.1 -p "$port" "${query[@]}"
    has "$stderr" "Connection refused"
    kill -QUIT "$database"
    wait "$database"
}
