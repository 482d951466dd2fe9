# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # shared with the suites, and with bats's "run"
# For the suites about pulling. Load it after helpers: each test here has a store and a home of its own.

# shellcheck source=tests/support/registry.bash
. "$SUPPORT/registry.bash"

eval "common_$(declare -f setup)"

setup() {
    common_setup
    fresh_store
    export HOME=$BATS_TEST_TMPDIR/home
    mkdir "$HOME"
}

# For setup_file: file_registry VARIABLE STORAGE [YAML] starts a registry that lasts until teardown_file.
file_registry() {
    local REGISTRY REGISTRY_PID REGISTRY_LOG
    start_registry "$2" "$BATS_FILE_TMPDIR" "${3:-}"
    echo "$REGISTRY_PID" >>"$BATS_FILE_TMPDIR/servers"
    export "$1=$REGISTRY" "$1_LOG=$REGISTRY_LOG"
}

teardown_file() {
    [ ! -e "$BATS_FILE_TMPDIR/servers" ] || xargs kill <"$BATS_FILE_TMPDIR/servers"
}

# front NAME [OPTION...] [RULE...]: starts faulty_front.py before the registry. $NAME is its address, and NAME.log
# lists its requests.
front() {
    background python3 "$SUPPORT/faulty_front.py" "$REGISTRY" "${@:2}" >"$1.log"
    eventually grep -q : "$1.log"
    printf -v "$1" %s "$(head -1 "$1.log")"
}

# certificate NAME [OPENSSL OPTION...]: makes NAME.crt and NAME.key.
certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "/CN=$1" \
        -out "$1.crt" -keyout "$1.key" "${@:2}" 2>/dev/null
}

# server_certificate NAME SUBJECT_ALT_NAME: signed by ca.crt.
server_certificate() {
    certificate "$1" -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext "subjectAltName=$2"
}

# fixture_manifest TAG
fixture_manifest() {
    local digest
    digest=$(jq -r --arg tag "$1" '.manifests[] | select(.annotations[] == $tag) | .digest' "$FIXTURES/oci/index.json")
    cat "$FIXTURES/oci/blobs/sha256/${digest#sha256:}"
}

# For setup_file: the hex digests of the small image's blobs. BIG is its first layer, of about a megabyte.
name_small_blobs() {
    read -r CONFIG BIG LITTLE < <(fixture_manifest small | jq -r '[.config, .layers[] | .digest[7:]] | join(" ")')
    export CONFIG BIG LITTLE
}

# pulls [OPTION...] IMAGE: it succeeds in silence, and sets $record.
pulls() {
    run --separate-stderr kern pull --quiet "$@"
    record=$output
    is "$status ${#lines[@]} [$stderr]" "0 1 []"
}

# recorded FILTER: from the last record.
recorded() {
    jq -r "$1" <<<"$record"
}

# pulls_small [OPTION...] IMAGE: and what it pulled unpacks to the small image.
pulls_small() {
    pulls "$@" && is "$(cat "$(kern unpack <<<"$record")/rootfs/srv/greeting")" hello
}

# cannot_pull PART [OPTION...] IMAGE: one line says why.
cannot_pull() {
    refuses 1 "$1" kern pull --quiet "${@:2}"
}

# Every blob in the store has the digest that it is named by.
blobs_are_whole() {
    for blob in "$KERN_HOME"/blobs/*; do
        [ ! -e "$blob" ] || is "$(sha256sum <"$blob")" "${blob##*/}  -" || return
    done
}

# flip FILE OFFSET: changes one byte.
flip() {
    local byte
    byte=$(od -An -tu1 -j "$2" -N1 "$1")
    printf '%b' "\\0$(printf %o $((byte ^ 1)))" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}
