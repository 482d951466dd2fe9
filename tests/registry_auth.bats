#!/usr/bin/env bats
# kern-pull against docker-registry with passwords, tokens and TLS, and through tinyproxy.
# shellcheck disable=SC2154,SC2016 # bats's "run" and "front" set variables; a helper's are in single quotes
# shellcheck disable=SC2030,SC2031 # each test is meant to have its own variables
load support/helpers
load support/pulling

PASSWORD=open:sesame
GOOD=$(printf %s "alice:$PASSWORD" | base64)
BAD=$(printf %s alice:wrong-word | base64)

setup_file() {
    name_small_blobs
    export KEYS=$BATS_FILE_TMPDIR
    cd "$KEYS" || return
    certificate ca
    server_certificate server IP:127.0.0.1,IP:127.0.0.2
    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=issuer -out issuer.crt -keyout issuer.key 2>/dev/null
    htpasswd -Bbc -C 4 passwords alice "$PASSWORD" 2>/dev/null
    python3 "$SUPPORT/token_service.py" issuer.key issuer.crt >tokens.log 3>&- &
    echo $! >>servers
    eventually grep -q : tokens.log
    file_registry BASIC "$FIXTURES/registry" "auth: {htpasswd: {realm: test, path: $KEYS/passwords}}"
    file_registry BEARER "$FIXTURES/registry" "auth: {token: {realm: 'http://$(head -1 tokens.log)/token',
        service: a registry, issuer: test-issuer, rootcertbundle: $KEYS/issuer.crt}}"
    file_registry TLS "$FIXTURES/registry" "  tls: {certificate: $KEYS/server.crt, key: $KEYS/server.key}
auth: {htpasswd: {realm: test, path: $KEYS/passwords}}"
}

# write FILE TEXT
write() {
    mkdir -p "$(dirname "$1")"
    printf '%s\n' "$2" >"$1"
}

# login KEY AUTH [FILE]
login() {
    write "${3:-$HOME/.docker/config.json}" "{\"auths\": {\"$1\": {\"auth\": \"$2\"}}}"
}

# helper NAME USER SECRET: a credential helper that logs what it is asked.
helper() {
    write "bin/docker-credential-$1" "#!/bin/sh
echo \"\$* \$(cat)\" >>'$PWD/asked'
echo '{\"Username\": \"$2\", \"Secret\": \"$3\"}'"
    chmod +x "bin/docker-credential-$1"
    PATH=$PWD/bin:$PATH
}

# Sets PROXY to tinyproxy's address. It cannot pick a port itself, so another is tried if the one found is taken.
start_proxy() {
    PROXY=127.0.0.1:$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    printf '%s\n' "Listen 127.0.0.1" "Port ${PROXY#*:}" "LogLevel Info" "BasicAuth bob tunnelword" >proxy.conf
    background stdbuf -oL tinyproxy -d -c proxy.conf >proxy.log 2>&1
    eventually grep -Eq 'Accepting connections|Could not' proxy.log
    grep -q Accepting proxy.log || start_proxy
}

@test "a public image is pulled with one anonymous token" {
    before=$(wc -l <"$KEYS/tokens.log")
    pulls_small "$BEARER/kern/small"
    is "$(tail -n +$((before + 1)) "$KEYS/tokens.log")" "GET anonymous repository:kern/small:pull"
}

@test "a private image is denied without credentials, by password and by token" {
    for registry in "$BASIC" "$BEARER"; do
        cannot_pull "denied: $registry wants credentials" "$registry/kern/multi"
    done
    [ ! -e "$KERN_HOME" ]
}

@test "what skopeo login stores is used, by password and by token" {
    export XDG_RUNTIME_DIR=$PWD/run
    for registry in "$BASIC" "$BEARER"; do
        skopeo login --tls-verify=false --authfile run/containers/auth.json -u alice --password-stdin "$registry" <<<"$PASSWORD"
        KERN_HOME=$PWD/${registry#*:} pulls_small "$registry/kern/multi"
    done
}

@test "wrong credentials are denied, and the message names their file but not them" {
    for registry in "$BASIC" "$BEARER"; do
        login "$registry" "$BAD"
        cannot_pull "denied: $registry refused the credentials from $HOME/.docker/config.json" "$registry/kern/multi"
        lacks "$stderr" "$BAD"
        lacks "$stderr" wrong-word
    done
}

@test "each auth file is read, and overrides those after it" {
    export XDG_RUNTIME_DIR=$PWD/run
    for file in "$HOME/.docker/config.json" "$HOME/.config/containers/auth.json" run/containers/auth.json named; do
        [ "$file" != named ] || export REGISTRY_AUTH_FILE=named
        login "$BASIC" "$GOOD" "$file"
        pulls --pull always "$BASIC/kern/small"
        login "$BASIC" "$BAD" "$file"
    done
}

@test "DOCKER_CONFIG and XDG_CONFIG_HOME move the auth files" {
    login "$BASIC" "$GOOD" docker/config.json
    DOCKER_CONFIG=docker pulls "$BASIC/kern/small"
    login "$BASIC" "$GOOD" config/containers/auth.json
    XDG_CONFIG_HOME=$PWD/config pulls --pull always "$BASIC/kern/small"
}

@test "an entry may be keyed by a URL or a namespace, and no other registry's is sent" {
    for key in "https://$BASIC" "http://$BASIC/v2/" "$BASIC/" "$BASIC/kern" "$BASIC/kern/small"; do
        login "$key" "$GOOD"
        pulls --pull always "$BASIC/kern/small"
    done
    for key in "${BASIC%?}" 127.0.0.1 "$BEARER" "$BASIC/ker" "$BASIC/kern/multi" ""; do
        login "$key" "$GOOD"
        cannot_pull "wants credentials" --pull always "$BASIC/kern/small"
    done
    write "$HOME/.docker/config.json" "{\"auths\": {\"$BASIC\": {\"auth\": \"$BAD\"}, \"$BASIC/kern\": {\"auth\": \"$GOOD\"}}}"
    pulls --pull always "$BASIC/kern/small"
}

@test "an auth file may have a byte-order mark, CRLF, wrapped base64, or a plain name and password" {
    export REGISTRY_AUTH_FILE=file
    printf '\xef\xbb\xbf{\r\n"auths": {"%s": {"auth": "%s"}}\r\n}\r\n' "$BASIC" "$GOOD" >file
    pulls "$BASIC/kern/small"
    login "$BASIC" "${GOOD:0:8}\\n${GOOD:8}\\r\\n" file
    pulls --pull always "$BASIC/kern/small"
    write file "{\"auths\": {\"$BASIC\": {\"username\": \"alice\", \"password\": \"$PASSWORD\"}}}"
    pulls --pull always "$BASIC/kern/small"
}

@test "a broken auth file stops no public pull, and is named when a pull is denied" {
    write "$HOME/.docker/config.json" "{\"auths\": {\"$BEARER\": {\"auth\": \"$GOOD\""
    pulls "$BEARER/kern/small"
    cannot_pull "$HOME/.docker/config.json could not be read: not valid JSON" "$BEARER/kern/multi"
    lacks "$stderr" "$GOOD"
    rm "$HOME/.docker/config.json"
    REGISTRY_AUTH_FILE=mistyped cannot_pull "mistyped could not be read: No such file" "$BEARER/kern/multi"
}

@test "an identity token is traded for an access token, and a stale one is denied" {
    write "$HOME/.docker/config.json" "{\"auths\": {\"$BEARER\": {\"identitytoken\": \"stale\"}}}"
    cannot_pull "denied: $BEARER refused the credentials" "$BEARER/kern/multi"
    sed -i 's/stale/re+fresh\&me/' "$HOME/.docker/config.json"
    pulls_small "$BEARER/kern/multi"
    is "$(tail -1 "$KEYS/tokens.log")" "POST alice repository:kern/multi:pull"
}

@test "a credential helper is asked once, and only by a registry that wants credentials" {
    helper vault alice "$PASSWORD"
    write "$HOME/.docker/config.json" "{\"auths\": {\"$BASIC\": {}}, \"credsStore\": \"vault\"}"
    pulls "$SMALL"
    pulls_small "$BASIC/kern/multi"
    is "$(<asked)" "get $BASIC"
}

@test "a registry's own helper comes before the general one, and may give an identity token" {
    helper general alice wrong-word
    helper own '<token>' 're+fresh&me'
    write "$HOME/.docker/config.json" "{\"credsStore\": \"general\", \"credHelpers\": {\"$BEARER\": \"own\"}}"
    pulls_small "$BEARER/kern/multi"
    cannot_pull "refused the credentials from docker-credential-general" "$BASIC/kern/multi"
}

@test "with a helper that is missing or has nothing, public pulls work, and a denial says why" {
    write "$HOME/.docker/config.json" '{"credsStore": "absent"}'
    pulls_small "$BEARER/kern/small"
    cannot_pull "docker-credential-absent gave none: it is not installed" "$BEARER/kern/multi"
    helper absent "" ""
    write bin/docker-credential-absent $'#!/bin/sh\necho credentials not found; echo noise >&2; exit 1'
    pulls --pull always "$BEARER/kern/small"
    cannot_pull "gave none: it has none for this registry" "$BEARER/kern/multi"
}

@test "credentials reach no command line, no environment and no file of the store" {
    helper vault alice "$PASSWORD"
    write "$HOME/.docker/config.json" '{"credsStore": "vault"}'
    mkdir seen
    KERN_HOME=$PWD/seen/store strace -fv -s 4096 -e trace=execve -o seen/trace \
        kern pull "$BEARER/kern/multi" >seen/output 2>&1
    has "$(<seen/trace)" docker-credential-vault
    run -1 grep -rlF -e "$PASSWORD" -e "$GOOD" -e "Bearer ey" seen
}

@test "a certificate from an unknown authority is refused before any request" {
    login "$TLS" "$GOOD"
    before=$(grep -c /v2/ "$TLS_LOG" || true)
    cannot_pull "bad certificate at https://$TLS" "$TLS/kern/small"
    has "$stderr" SSL_CERT_FILE
    is "$(grep -c /v2/ "$TLS_LOG")" "$before"
}

@test "a private authority is trusted through SSL_CERT_FILE, SSL_CERT_DIR or certs.d" {
    login "$TLS" "$GOOD"
    SSL_CERT_FILE=$KEYS/ca.crt pulls_small "$TLS/kern/small"
    install -D "$KEYS/ca.crt" hashed/ca.crt
    openssl rehash hashed
    SSL_CERT_DIR=hashed pulls --pull always "$TLS/kern/small"
    for dir in .docker .config/docker .config/containers; do
        install -D "$KEYS/ca.crt" "$HOME/$dir/certs.d/$TLS/ca.crt"
        pulls --pull always "$TLS/kern/small"
        mv "$HOME/$dir/certs.d/$TLS" "$HOME/$dir/certs.d/$BASIC"
    done
    cannot_pull "bad certificate" --pull always "$TLS/kern/small"
}

@test "a trusted certificate for another name, and an unusable SSL_CERT_FILE, are refused" {
    SSL_CERT_FILE=$KEYS/ca.crt cannot_pull "bad certificate at https://localhost" "localhost:${TLS#*:}/kern/small"
    SSL_CERT_FILE=nope cannot_pull "read SSL_CERT_FILE, nope: No such file" "$TLS/kern/small"
    SSL_CERT_FILE=$KEYS/passwords cannot_pull "bad certificate" "$TLS/kern/small"
}

@test "a redirect's certificate is verified too" {
    front STORAGE --tls "$KEYS/server.crt" "$KEYS/server.key"
    front FRONT "blobs all redirect https://$STORAGE"
    cannot_pull "bad certificate at https://$STORAGE" "$FRONT/kern/small"
    SSL_CERT_FILE=$KEYS/ca.crt pulls_small "$FRONT/kern/small"
}

@test "HTTPS_PROXY is used, with its password, unless NO_PROXY names the registry" {
    start_proxy
    front FRONT --address 127.0.0.2 --tls "$KEYS/server.crt" "$KEYS/server.key"
    export SSL_CERT_FILE=$KEYS/ca.crt HTTPS_PROXY=http://bob:tunnelword@$PROXY
    NO_PROXY=127.0.0.2 pulls "$FRONT/kern/small"
    lacks "$(<proxy.log)" CONNECT
    rm -r "$KERN_HOME"
    pulls_small "$FRONT/kern/small"
    has "$(<proxy.log)" "CONNECT $FRONT"
}

@test "127.0.0.1 and localhost go past every proxy" {
    front PROXY --deaf
    export http_proxy=http://$PROXY HTTPS_PROXY=http://$PROXY ALL_PROXY=http://$PROXY
    pulls "$SMALL"
    pulls "localhost:${SMALL#*:}"
}

@test "a proxy that refuses, is down or is misspelt is named, and its password is not shown" {
    start_proxy
    front DOWN --deaf
    front FRONT --address 127.0.0.2 --tls "$KEYS/server.crt" "$KEYS/server.key"
    for proxy in "http://bob:wrong-word@$PROXY" "http://bob:wrong-word@$DOWN" "htp://bob:wrong-word@$PROXY" \
        "http://bob:wrong-word@$PROXY:x"; do
        HTTPS_PROXY=$proxy cannot_pull proxy "$FRONT/kern/small"
        lacks "$stderr" wrong-word
    done
}

@test "an auth value works with no padding" {
    [[ $GOOD == *= ]]
    login "$BASIC" "${GOOD%%=*}"
    kern pull --quiet "$BASIC/kern/small" >/dev/null
}

@test "Docker's registry-mirrors stand in for Docker Hub, each in its turn" {
    write "$HOME/.config/docker/daemon.json" "{\"registry-mirrors\": [\"http://$BASIC\", \"http://${SMALL%%/*}/\"]}"
    run -0 --separate-stderr kern pull kern/small
    is "$(jq -r .image <<<"$output")" docker.io/kern/small:latest
    has "$stderr" "the mirror $BASIC did not give docker.io/kern/small:latest: denied"
    run -1 kern pull kern/missing
    has "$output" "KERN_OFFLINE forbids connecting to registry-1.docker.io"
    run -1 kern pull other.test/kern/small
    lacks "$output" mirror
}
