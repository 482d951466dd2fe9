# shellcheck shell=bash
# shellcheck disable=SC2034 # for the scripts that load this
# What the tests and the benchmarks both need: a scratch directory that another user can reach, the images, and a
# registry that serves them.

# shellcheck source=tests/support/registry.bash
. "$(dirname "${BASH_SOURCE[0]}")/registry.bash"

# The user that stands for "not root" when this runs as root.
OTHER_USER=${KERN_TEST_USER:-nobody}

# Sets SCRATCH, FIXTURES and REGISTRY, and cleans up on exit.
stage_up() {
    local cached
    cached=$("$(dirname "${BASH_SOURCE[0]}")/fixtures")
    SCRATCH=$(mktemp -d /var/tmp/kern-test.XXXXXX)
    trap stage_down EXIT
    chmod 755 "$SCRATCH"
    FIXTURES=$SCRATCH/fixtures
    cp -a "$cached" "$FIXTURES"
    start_registry "$FIXTURES/registry" "$SCRATCH"
    export FIXTURES REGISTRY KERN_OFFLINE=1
}

stage_down() {
    [ -z "${REGISTRY_PID:-}" ] || kill "$REGISTRY_PID"
    # A bytecode job holds this lock while it writes into the store.
    find "$SCRATCH"/*/store/images -maxdepth 2 \( -name image.json -o -name boot \) -exec flock {} true \; 2>/dev/null || true
    chmod -R u+rwX "$SCRATCH"
    rm -rf "$SCRATCH"
}

# stage_binaries BUILD DIR: the checkout itself may be closed to the other user.
stage_binaries() {
    mkdir -p "$2"
    cp -a "$1"/kern "$1"/kern-* "$2"
    chmod -R a+rX "$2"
}

# as_user NAME DIR COMMAND...: runs with DIR as that user's scratch space, and with little of this environment.
as_user() {
    local name=$1 dir=$2 switch=()
    shift 2
    mkdir -p "$dir/home" "$dir/tmp"
    if [ "$name" != "$(id -un)" ]; then
        chown "$name" "$dir" "$dir/home" "$dir/tmp"
        switch=(setpriv --reuid "$(id -u "$name")" --regid "$(id -g "$name")" --clear-groups)
    fi
    "${switch[@]}" env -i -C "$dir" PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin LANG=C.UTF-8 HOME="$dir/home" \
        TMPDIR="$dir/tmp" KERN_HOME="$dir/store" KERN_OFFLINE=1 FIXTURES="$FIXTURES" REGISTRY="$REGISTRY" "$@"
}
