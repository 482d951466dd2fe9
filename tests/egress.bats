#!/usr/bin/env bats
# --egress-allow. Every server is on the loopback, and every name comes from a hosts file.
# shellcheck disable=SC2016,SC2154 # text for the shell in the box; "box" sets $stderr
load support/helpers
load support/origin

setup_file() {
    pull_images
    export TRUST=$BATS_FILE_TMPDIR/trust
    mkdir "$TRUST"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=kern-test \
        -addext 'subjectAltName=IP:127.0.0.1,DNS:localhost,DNS:site.test' \
        -keyout "$TRUST.pem" -out "$TRUST/ca.crt" 2>/dev/null
    cat "$TRUST/ca.crt" >>"$TRUST.pem"
    start_origin PLAIN
    start_origin OTHER
    start_origin SECURE --tls "$TRUST.pem"
    python3 "$SUPPORT/wire.py" serve 127.0.0.1 0 >"$SITE.wire" 3>&- &
    echo $! >>"$SITE.pids"
    eventually test -s "$SITE.wire"
    SERVICE=127.0.0.1:$(<"$SITE.wire")
    export SERVICE
    echo hello >"$SITE/greeting"
    publish_wheel
    publish_npm "https://127.0.0.1:$SECURE"
}

teardown_file() {
    stop_origins
}

# With these, the loopback stands in for remote hosts: a client asks the proxy for it too.
PROXIED=(-e no_proxy= -e NO_PROXY=)
WIRE=(-v "$SUPPORT/wire.py:/wire.py:ro")

# local_box [OPTIONS] IMAGE COMMAND...: it may reach $PLAIN and $SECURE through the proxy, and trusts the second.
local_box() {
    box "${PROXIED[@]}" --timeout 4m --egress-allow "127.0.0.1:$PLAIN" --egress-allow "127.0.0.1:$SECURE" -v "$TRUST:/trust:ro" \
        -e SSL_CERT_FILE=/trust/ca.crt -e CURL_CA_BUNDLE=/trust/ca.crt "$@"
}

denied() {
    field '.egress_denied | join(" ")'
}

# Writes ./with-names, which runs a command where the names below are all there are. With -n, it has no network.
make_names() {
    echo '127.0.0.1 localhost site.test www.site.test badsite.test' >hosts
    echo '127.0.0.2 inner.site.test' >>hosts
    echo 'hosts: files' >nsswitch.conf
    cat >with-names <<'END'
#!/bin/sh
[ "$1" != -n ] || { network=-n && shift; }
exec unshare -Urm $network sh -ec 'for f in hosts nsswitch.conf; do mount --bind $f /etc/$f; done; exec "$@"' sh "$@"
END
    chmod +x with-names
}

# named_box [OPTIONS] IMAGE COMMAND...
named_box() {
    [ -e with-names ] || make_names
    run --separate-stderr ./with-names kern run "${PROXIED[@]}" --verdict "$VERDICT" -v "$TRUST:/trust:ro" \
        -e CURL_CA_BUNDLE=/trust/ca.crt "$@"
}

free_port() {
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# Sets UPSTREAM to a tinyproxy that wants the password me:secret. It cannot pick its own port, hence the tries.
start_upstream() {
    make_names
    for _ in 1 2 3; do
        UPSTREAM=127.0.0.1:$(free_port)
        printf 'Listen 127.0.0.1\nPort %s\nBasicAuth me secret\nLogLevel Info\n' "${UPSTREAM#*:}" >upstream.conf
        background ./with-names stdbuf -oL tinyproxy -d -c upstream.conf >upstream.log 2>&1
        eventually grep -q 'Accepting connections\|Could not' upstream.log
        grep -q 'Could not' upstream.log || return 0
    done
    return 1
}

# proxy_of PID: below that supervisor, the one process of that name, which has no capabilities.
proxy_of() {
    for child in $(pgrep -P "$1"); do
        grep -qs '^CapEff:.0*$' "/proc/$child/status" && [ "$(ps -o comm= -p "$child")" = kern-egress ] &&
            echo "$child" && return
        proxy_of "$child" && return
    done
    return 1
}

has_ended() {
    [[ $(ps -o stat= -p "$1") != [^Z]* ]]
}

@test "curl reaches a listed server, in plain and over TLS" {
    local_box host curl -fsS "http://127.0.0.1:$PLAIN/greeting" "https://127.0.0.1:$SECURE/greeting"
    ended null 0
    is "$output [$stderr] [$(denied)]" $'hello\nhello [] []'
}

@test "urllib and pip reach a listed server, in plain and over TLS" {
    local_box "$PYTHON" sh -ec 'for url; do
        python3 -c "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read())" "$url/greeting"
        pip download -q --cert /trust/ca.crt --no-cache-dir -d "/tmp/${url%%:*}" --index-url "$url/simple" greet
    done; ls /tmp/*/*.whl' sh "http://127.0.0.1:$PLAIN" "https://127.0.0.1:$SECURE"
    ended null 0
    is "$output" "b'hello\n'
b'hello\n'
/tmp/http/greet-1.0-py3-none-any.whl
/tmp/https/greet-1.0-py3-none-any.whl"
}

@test "npm installs from a listed registry over TLS" {
    local_box -w /tmp host sh -ec 'npm install --cafile /trust/ca.crt --loglevel error --fetch-retries 0 --no-fund --no-audit --no-update-notifier --registry "$1" greet >&2
        node -p "require(\"greet\")"' sh "https://127.0.0.1:$SECURE/npm/"
    ended null 0
    is "$output" "hello from npm"
}

@test "the proxy variables are set in both cases, and Node's fetch is told to use them" {
    box --egress-allow site.test "$SMALL" sh -c 'env | grep -i proxy | sort'
    is "$output" "HTTPS_PROXY=http://127.0.0.1:63128
HTTP_PROXY=http://127.0.0.1:63128
NODE_USE_ENV_PROXY=1
NO_PROXY=localhost,127.0.0.1,::1
http_proxy=http://127.0.0.1:63128
https_proxy=http://127.0.0.1:63128
no_proxy=localhost,127.0.0.1,::1"
}

@test "the box has no route, and no way around the proxy" {
    local_box host sh -c 'tail -n +2 /proc/net/route; tail -n +3 /proc/net/dev | cut -d: -f1 | xargs
        grep nameserver /etc/resolv.conf; curl -s --noproxy "*" "$1"' sh "http://127.0.0.1:$OTHER/greeting"
    ended null 7
    is "$output" $'lo\nnameserver 127.0.0.1'
}

@test "a refusal is a 403 that names the host, and the verdict lists each host once" {
    local_box host sh -c 'curl -s -w "%{http_code}\n" "http://$1/refused" "http://$1/refused"
        curl -s -w "%{http_connect}\n" "https://$1/refused"' sh "127.0.0.1:$OTHER"
    ended null 56
    is "$(uniq <<<"$output" | tail -2)" "kern: 127.0.0.1:$OTHER is not in --egress-allow"$'\n403'
    is "$(grep -cx 403 <<<"$output") $(denied)" "3 127.0.0.1:$OTHER"
    lacks "$(<"$SITE.OTHER.log")" refused
}

@test "a program that fails after a refusal is told which host it was" {
    run --separate-stderr kern run "${PROXIED[@]}" --egress-allow "127.0.0.1:$PLAIN" "$PYTHON" python3 -c \
        "import urllib.request as u; u.urlopen('https://127.0.0.1:$OTHER/')"
    is "$status" 1
    has "$stderr" "403 Forbidden: 127.0.0.1:$OTHER is not in --egress-allow"
    has "$stderr" "--egress-allow refused 127.0.0.1:$OTHER"
}

@test "a listed name that resolves to the loopback is refused, unless that address and port are listed" {
    box "${PROXIED[@]}" --egress-allow "localhost:$PLAIN,127.0.0.1:$OTHER" host curl -s "http://localhost:$PLAIN/greeting"
    has "$output" "localhost:$PLAIN resolves to a loopback, private or link-local address"
    is "$(denied)" "localhost:$PLAIN"
    local_box --egress-allow "localhost:$SECURE" host curl -fsS "https://localhost:$SECURE/greeting"
    is "$output [$(denied)]" "hello []"
}

@test "a name covers its subdomains, each checked by its own address" {
    named_box --egress-allow "site.test:$PLAIN,127.0.0.1:$PLAIN" host curl -s \
        "http://{site,WWW.site,badsite,inner.site}.test:$PLAIN/greeting" "http://site.test:$OTHER/greeting"
    is "$(grep -cx hello <<<"$output")" 2
    is "$(denied)" "badsite.test:$PLAIN inner.site.test:$PLAIN site.test:$OTHER"
}

@test "an entry with no port stands for 80 and 443" {
    make_names
    run --separate-stderr ./with-names -n bash -ec 'busybox ip link set lo up
        trap "kill \$(jobs -p)" EXIT
        python3 "$1" "$SITE" 80.port --port 80 &
        python3 "$1" "$SITE" 443.port --port 443 --tls "$TRUST.pem" &
        for _ in $(seq 600); do [ -e 80.port ] && [ -e 443.port ] || sleep 0.05; done
        kern run --verdict "$2" --egress-allow site.test,127.0.0.1 -v "$TRUST:/trust:ro" host \
            curl -s --cacert /trust/ca.crt {http,https}://site.test/greeting http://{badsite.test,site.test:81}/
        ' bash "$SUPPORT/origin.py" "$VERDICT"
    is "$(grep -cx hello <<<"$output") $(denied)" "2 badsite.test site.test:81"
}

@test "a server in the box is reached directly, though another port of that address is listed" {
    local script='echo own >/tmp/page; busybox httpd -p 8000 -h /tmp; exec curl -fsS "$@"'
    box --egress-allow site.test host sh -ec "$script" sh http://{localhost,127.0.0.1}:8000/page
    is "$output [$(denied)]" $'own\nown []'
    box --egress-allow "127.0.0.1:$PLAIN" host sh -ec "$script" sh http://{localhost,127.0.0.1}:{8000/page,"$PLAIN/greeting"}
    is "$output [$(denied)]" $'own\nhello\nown\nhello []'
}

# by_tcp CHECK...: each is a check of wire.py, and its number if it takes one. They run in a box that lists $SERVICE.
by_tcp() {
    box --timeout 4m --egress-allow "$SERVICE" "${WIRE[@]}" host sh -c 'at=$1; shift
        for check; do python3 /wire.py "${check% *}" "$at" $(echo "$check" | cut -sd" " -f2); done' sh "$SERVICE" "$@"
}

@test "a listed loopback port is reached by plain TCP, where the server may speak first and either side end its half" {
    by_tcp greeting "upload 5000000" "download 5000000" "upload_after_servers_end 5000000"
    is "$output [$(denied)]" $'hello\nwhole clean\nwhole clean\n0 0 clean, whole clean []'
}

@test "by plain TCP, a reset arrives as a reset, after the data that came before it" {
    by_tcp "client_resets 300000" "server_resets 300000" server_resets_an_upload
    is "$output" $'whole reset\nwhole reset\nreset'
}

@test "a listed loopback port with nothing behind it gives a reset, which is no refusal" {
    SERVICE=127.0.0.1:$(free_port) by_tcp greeting
    is "$output [$(denied)]" "reset []"
}

@test "a port of the host that is not listed is the box's own, and a listed one is not" {
    box --egress-allow "127.0.0.1:$PLAIN" "${WIRE[@]}" host sh -c 'python3 /wire.py greeting "$1"
        echo own >/tmp/page; busybox httpd -p "$1" -h /tmp; curl -sS "http://$1/page"
        busybox httpd -p "$2" 2>&1' sh "$SERVICE" "127.0.0.1:$PLAIN"
    is "$output" $'refused\nown\nhttpd: bind: Address already in use'
}

@test "each loopback address is served as itself, and may be listed twice" {
    background python3 "$SUPPORT/wire.py" serve ::1 0 >port
    eventually test -s port
    local six
    six="[::1]:$(<port)"
    box --egress-allow "$six,$six,127.0.0.2:${SERVICE#*:}" "${WIRE[@]}" host sh -c \
        'for at; do python3 /wire.py greeting "$at"; done' sh "$six" "127.0.0.2:${SERVICE#*:}" "$SERVICE"
    is "$output" $'hello\nreset\nrefused'
}

@test "the server sees the host that was checked, and nothing meant for the proxy" {
    local_box host curl -fsS -H 'Host: badsite.test' -H 'X-Kept: 1' --proxy-user me:secret "http://127.0.0.1:$PLAIN/echo"
    has "$output" $'GET /echo HTTP/1.1\n'"Host: 127.0.0.1:$PLAIN"
    has "$output" "X-Kept: 1"
    lacks "$output" badsite
    lacks "$output" Proxy-
}

@test "each plain request is checked, also when the server would keep the connection" {
    local_box host curl -s -m 30 "http://127.0.0.1:$PLAIN/"{linger,linger} "http://127.0.0.1:$OTHER/greeting"
    is "$output" $'still here\nstill here\n'"kern: 127.0.0.1:$OTHER is not in --egress-allow"
}

@test "uploads arrive whole: sized, chunked and over TLS" {
    head -c 5000000 /dev/urandom >body
    local_box -v "$PWD/body:/body:ro" host sh -ec 'post() { curl -fsS -w "\n" --data-binary @/body "$@"; }
        post "$1"; post -H "Transfer-Encoding: chunked" "$1"; post "$2"' \
        sh "http://127.0.0.1:$PLAIN/echo" "https://127.0.0.1:$SECURE/echo"
    is "$(uniq -c <<<"$output" | xargs)" "3 5000000 $(sha256sum <body | cut -d' ' -f1)"
}

@test "a listed server that is down gets a 502, and nonsense a 400; neither is a refusal" {
    make_names
    run ./with-names -n sh -c 'busybox ip link set lo up; exec "$@"' sh \
        kern run "${PROXIED[@]}" --verdict "$VERDICT" --egress-allow 127.0.0.1 host sh -c 'curl -s http://127.0.0.1/
        curl -s --noproxy "*" "$http_proxy"; curl -s -H "X: $(printf %40000s x | tr " " x)" http://127.0.0.1/'
    is "$output [$(denied)]" "kern: cannot reach 127.0.0.1: Connection refused
kern: this is a proxy: it takes CONNECT, or a whole http:// URL
kern: the request's head is incomplete or too long []"
}

@test "200 connections at once and a 1 GiB download hold, in bounded memory" {
    background kern run "${PROXIED[@]}" --timeout 4m --egress-allow "127.0.0.1:$PLAIN,127.0.0.1:$SECURE" -v "$TRUST:/trust:ro" \
        -v "$SUPPORT/many_connections.py:/many.py:ro" host sh -c 'python3 /many.py "$1/together/200" 200
        curl -fsS -o /dev/null -w "%{size_download}\n" "$1/zeros/1073741824"
        curl -fsS --cacert /trust/ca.crt "$2/zeros/104857600" | { sleep 1; wc -c; }
        echo end; exec sleep "$3"' sh "http://127.0.0.1:$PLAIN" "https://127.0.0.1:$SECURE" "$MARK" >out
    local run=$!
    for _ in 1 2 3 4 5 6; do ! eventually grep -q end out || break; done
    is "$(xargs <out)" "200 1073741824 104857600 end"
    local peak limit=32
    peak=$(awk '/^VmHWM/ { print $2 }' "/proc/$(proxy_of "$run")/status")
    [ "$PASS" != sanitized ] || limit=256
    [ "$peak" -lt $((limit * 1024)) ] || is "$peak KiB" "under $limit MiB"
}

@test "more connections than the proxy serves at once wait their turn" {
    local_box -v "$SUPPORT/many_connections.py:/many.py:ro" host python3 /many.py "http://127.0.0.1:$PLAIN/greeting" 700
    is "$output" 700
}

@test "allowed traffic goes through the host's own proxy, whose password stays outside" {
    start_upstream
    HTTPS_PROXY=http://me:secret@$UPSTREAM http_proxy=me:secret@$UPSTREAM \
        named_box --egress-allow "site.test:$PLAIN,site.test:$SECURE,127.0.0.1:$PLAIN,127.0.0.1:$SECURE" host sh -c \
        'env; curl -sS "$@"' sh "https://site.test:$SECURE/greeting" "http://"{site,badsite,inner.site}".test:$PLAIN/greeting"
    is "$(grep -cx hello <<<"$output") $(denied)" "2 badsite.test:$PLAIN inner.site.test:$PLAIN"
    lacks "$output" secret
    is "$(grep -o '\(CONNECT\|GET\) [a-z][^ ]*' upstream.log | xargs)" \
        "CONNECT site.test:$SECURE GET http://site.test:$PLAIN/greeting"
}

@test "NO_PROXY and the loopback go past the host's own proxy" {
    start_upstream
    http_proxy=$UPSTREAM NO_PROXY=x,.site.test named_box --egress-allow "site.test:$PLAIN,127.0.0.1:$PLAIN" host \
        curl -fsS "http://"{www.site.test,127.0.0.1}":$PLAIN/greeting"
    is "$output" $'hello\nhello'
    lacks "$(<upstream.log)" greeting
}

@test "a refusal by the host's own proxy is passed on, and an unusable one stops the run" {
    start_upstream
    https_proxy=$UPSTREAM named_box --egress-allow "site.test:$SECURE,127.0.0.1:$SECURE" host python3 -c \
        "import urllib.request as u; u.urlopen('https://site.test:$SECURE/')"
    has "$stderr" "502 Bad Gateway: cannot reach site.test: the host's own proxy answered 407"
    HTTPS_PROXY=socks5://me:secret@$UPSTREAM box --egress-allow site.test host true
    ended startup_failed 1
    has "$(field .fault.message)" "HTTPS_PROXY is not http://"
    lacks "$(<"$VERDICT")$stderr" secret
}

@test "the proxy ends with the run, however that ends" {
    for signal in TERM KILL; do
        background kern run "${PROXIED[@]}" --egress-allow "127.0.0.1:$PLAIN" host sh -c \
            'curl -s "$1" & exec sleep "$2"' sh "http://127.0.0.1:$PLAIN/together/99" "$MARK"
        local run=$! proxy
        eventually sleepers
        proxy=$(proxy_of "$run")
        kill -"$signal" "$run"
        eventually has_ended "$proxy"
        eventually all_gone
    done
    local_box host sh -c 'curl -s "$1" & exit 3' "$MARK" "http://127.0.0.1:$PLAIN/together/99"
    ended null 3
    all_gone
}

@test "kern-egress works in a chain of one's own, and in a printed one" {
    run kern-egress --egress-allow "127.0.0.1:$PLAIN" nice kern-ns "${PROXIED[@]}" --image host kern-exec -- \
        curl -fsS "http://127.0.0.1:$PLAIN/greeting"
    is "$status $output" "0 hello"
    run sh -c "$(kern run --print-chain "${PROXIED[@]}" --egress-allow "127.0.0.1:$PLAIN" host curl -fsS "http://127.0.0.1:$PLAIN/greeting")"
    is "$status $output" "0 hello"
    run sh -c "$(kern run --print-chain --egress-allow "$SERVICE" "${WIRE[@]}" host python3 /wire.py greeting "$SERVICE")"
    is "$status $output" "0 hello"
}

@test "bad use of --egress-allow is a usage error" {
    for entry in https://site.test '*.site.test' site.test:0 site.test/path '' 'site.test,'; do
        refuses 2 "expected HOST or HOST:PORT" kern run --egress-allow "$entry" host true
    done
    refuses 2 "exclude each other" kern run --egress-allow site.test --network host host true
    refuses 2 "no host is allowed" kern-egress kern-ns --image host true
    refuses 2 "put kern-ns later" kern-egress --egress-allow site.test true
}
