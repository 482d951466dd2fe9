#!/usr/bin/env bats
# A set-up behind a company's mirror: the user's indexes, authority and credentials. Every server is on the loopback.
# shellcheck disable=SC2016,SC2154 # text for the shell in the box; "box" sets $stderr
# shellcheck disable=SC2030,SC2031 # each test is meant to have its own variables
load support/helpers
load support/origin
load support/pulling

SECRET=open-sesame-1234

setup_file() {
    pull_images
    export KEYS=$BATS_FILE_TMPDIR
    cd "$KEYS" || return
    certificate ca
    server_certificate server IP:127.0.0.1,DNS:localhost
    cat server.crt server.key >server.pem
    start_origin MIRROR --tls "$KEYS/server.pem"
    start_origin CLOSED --tls "$KEYS/server.pem" --password "$SECRET"
    start_origin OTHER
    export URL=https://127.0.0.1:$MIRROR
    publish_wheel
    publish_npm "$URL"
    echo hello >"$SITE/greeting"
}

teardown_file() {
    stop_origins
}

# settings FILE TEXT: in a home of this test's own.
settings() {
    export HOME=$BATS_TEST_TMPDIR/home
    mkdir -p "$(dirname "$HOME/$1")"
    printf '%b\n' "$2" >"$HOME/$1"
}

# install COMMAND [OPTIONS] IMAGE PROGRAM...: a set-up that no other test has made. It first makes sure that the
# command has a mirror to ask.
install() {
    box --no-pyc-cache --setup ": $MARK; test -n \"\$PIP_INDEX_URL\$npm_config_globalconfig\" && $1" "${@:2}"
}

PIP="pip install -q --disable-pip-version-check --retries 0 greet"
NPM="npm install --no-audit --no-fund --no-update-notifier --fetch-retries 0"

# seen NAME...: those variables in a box with a network.
seen() {
    kern run --egress-allow "127.0.0.1:$OTHER" "$SMALL" sh -c 'for name; do eval "echo \${$name--}"; done' sh "$@" |
        paste -sd '|'
}

@test "pip takes its index and authority from pip.conf, and the image keeps neither" {
    settings .config/pip/pip.conf "[global]\nindex-url = https://localhost:$MIRROR/simple\ncert = $KEYS/ca.crt"
    install "$PIP" "$PYTHON" sh -c 'greet; env | grep -i "index\|cert"; test ! -e /etc/kern'
    ended null 0
    is "$output" "hello from pip"
}

@test "uv takes them from pip's variables" {
    needs uv
    PIP_INDEX_URL=$URL/simple SSL_CERT_FILE=$KEYS/ca.crt install "./uv pip install -q --target /opt/kern/uv greet" \
        --setup-file "$(realpath "$TOOLS/uv/bin/uv")" host sh -c 'ls /opt/kern/uv/greet.py; ls -A ~/.cache/uv'
    is "$output" /opt/kern/uv/greet.py
}

@test "npm takes them from .npmrc, and what it installs is kept where require and import find it" {
    settings .npmrc "registry=$URL/npm/\ncafile=$KEYS/ca.crt"
    mkdir own
    echo '{"dependencies": {"greet": "1.0.0", "own": "file:own"}}' >package.json
    echo '{"name": "own", "version": "1.0.0"}' >own/package.json
    echo 'module.exports = "own"' >own/index.js
    install "$NPM" --setup-file package.json --setup-file own -w /tmp host sh -c 'greet-js
        node -p "require(\"own\")"; node --input-type module -e "import text from \"greet\"; console.log(text)"'
    is "$output [$stderr]" $'hello from npm\nown\nhello from npm []'
}

@test "a box with a network has them too, and one without has none" {
    settings .pip/pip.conf "[install]\nindex-url = $URL/simple\n[global]\nindex-url = https://other.test"
    export REQUESTS_CA_BUNDLE=$KEYS/server.pem NODE_EXTRA_CA_CERTS=$KEYS/ca.crt
    box --no-pyc-cache --timeout 2m --egress-allow "127.0.0.1:$MIRROR" "$PYTHON" \
        sh -ec "test \$PIP_INDEX_URL = $URL/simple; $PIP --target /tmp/a 2>/dev/null; ls /tmp/a/greet.py; ! grep -r PRIVATE /etc/kern"
    is "$status $output" "0 /tmp/a/greet.py"
    box "$SMALL" sh -c 'env | grep -i "index\|cert\|bundle"; ls /etc/kern'
    is "$output" ""
}

@test "each file is read as its tool reads it, and no credential is passed on" {
    settings .config/pip/pip.conf "\xef\xbb\xbf[global]\r\nINDEX_URL: https://me:$SECRET@a.test/feed@Local/simple?token=$SECRET\r
; index-url = https://old.test\r\nextra-index-url =\r\n    https://b.test\r\n    https://$SECRET@c.test\r\ntrusted-host = b.test\r"
    is "$(seen PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_DEFAULT_INDEX UV_INSECURE_HOST)" \
        "https://a.test/feed@Local/simple|https://b.test https://c.test|https://a.test/feed@Local/simple|b.test"
    is "$(PIP_CONFIG_FILE=/dev/null seen PIP_INDEX_URL)" -
    is "$(PIP_INDEX_URL=https://me:$SECRET@d.test seen PIP_INDEX_URL)" https://d.test
    rm "$HOME/.config/pip/pip.conf"
    settings .config/uv/uv.toml "[[index]]\nname = 'corp' # ours\nurl = \"https://me:$SECRET@e.test\"\ndefault = true
[[index]]\nurl = 'https://f.test'\nexplicit = true\n[pip]\nextra-index-url = [\n  'https://g.test',\n]"
    is "$(seen UV_DEFAULT_INDEX UV_INDEX PIP_INDEX_URL)" "corp=https://e.test|https://g.test|https://e.test"
    settings .config/uv/uv.toml 'index = [\n{ url = "https://h.test", default = true },\n{ url = "https://i.test" }]'
    is "$(seen UV_DEFAULT_INDEX UV_INDEX)" "https://h.test|https://i.test"
    settings .npmrc "registry = https://old.test\n@corp:registry=\"https://j.test/npm/\"\n//j.test/npm/:_authToken=$SECRET\n_auth=$SECRET"
    NPM_CONFIG_REGISTRY=https://me:$SECRET@k.test box --network host "$SMALL" sh -c 'cat "$npm_config_globalconfig"'
    is "$output" $'@corp:registry=https://j.test/npm/\nregistry=https://k.test'
}

@test "a 401 suggests --setup-env, and what that passes is in no image or listing" {
    fresh_store
    export PIP_INDEX_URL=https://me:$SECRET@127.0.0.1:$CLOSED/simple PIP_CERT=$KEYS/ca.crt
    install "$PIP" host true
    ended startup_failed 1
    has "$(field .fault.message)" "(HTTP 401), which a set-up gets only from the variables named in --setup-env"
    install "$PIP; : https://me:$SECRET@a.test" --setup-env PIP_INDEX_URL host sh -c 'greet; env'
    ended null 0
    has "$output" "hello from pip"
    lacks "$output $(kern image ls) $(kern image ls --json) $(grep -ra "$SECRET" "$KERN_HOME")" "$SECRET"
}

@test "npm's token comes by NPM_TOKEN, also in an SDK's terms" {
    settings .npmrc "registry=https://127.0.0.1:$CLOSED/npm/\n@b:registry=$URL\n//127.0.0.1:$CLOSED/npm/:_authToken=$SECRET\ncafile=$KEYS/ca.crt"
    open() {
        jq -nc --arg setup ": $MARK; test -n \"\$npm_config_globalconfig\" && $NPM greet" --argjson setup_env "$1" \
            '{open: {image: "host", $setup, $setup_env}}, {code: "require(\"greet\")", language: "js"}' | kern cell >events
    }
    run -2 open '[]'
    has "$(<events)" "variables named in setup_env"
    NPM_TOKEN=$SECRET open '["NPM_TOKEN"]'
    has "$(<events)" "hello from npm"
}

@test "a set-up that writes down a credential stores nothing, and one that prints it shows none" {
    export TOKEN=$SECRET
    box --setup-env TOKEN --setup 'mkdir -p /a/b; echo "x $TOKEN" >/a/b/c' "$SMALL" true
    ended startup_failed 1
    has "$stderr" "has left a value of --setup-env in /a/b/c, so nothing was stored"
    box --setup-env TOKEN --setup 'echo "x $TOKEN"; false' "$SMALL" true
    has "$stderr" "x ********"
    lacks "$stderr" "$SECRET"
    refuses 1 "names MISSING, which is not set" kern run --setup-env MISSING --setup ": $MARK" "$SMALL" true
    refuses 2 "takes only a name" kern run --setup-env "TOKEN=$SECRET" --setup true "$SMALL" true
    lacks "$stderr" "$SECRET"
}

@test "a set-up reaches nothing else on the host's loopback, unless it has --setup-network host" {
    local fetch="wget -qO /kept http://127.0.0.1:$OTHER/greeting?$MARK"
    for index in "" "$URL"; do
        PIP_INDEX_URL=$index box --setup "$fetch || no_proxy= $fetch || nc 127.0.0.1 $OTHER" "$SMALL" true
        ended startup_failed 1
        has "$(field .fault.message)" "--setup-network host gives it"
    done
    lacks "$(<"$SITE.OTHER.log")" "$MARK"
    box --setup-network host --setup "$fetch" "$SMALL" cat /kept
    is "$output" hello
    refuses 2 "exclude each other" kern run --setup true --setup-network host --setup-egress a.test "$SMALL" true
}

@test "--egress-allow * leaves the loopback closed" {
    box --egress-allow '*' -e no_proxy= "$SMALL" wget -qO- "http://127.0.0.1:$OTHER/greeting?$MARK"
    has "$stderr" "resolves to a loopback"
    lacks "$(<"$SITE.OTHER.log")" "$MARK"
}
