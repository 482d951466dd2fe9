#!/usr/bin/env bats
# Packages that are installed midway in a lasting sandbox. The index is on the loopback.
# shellcheck disable=SC2154 # set by the helpers
load support/helpers
load support/origin
load support/cells

setup_file() {
    pull_images
    start_origin INDEX
    publish_wheel
    publish_deb
}

teardown_file() {
    stop_origins
}

@test "with --writable and a network, apt-get and pip work midway, and what they install lasts" {
    url=http://127.0.0.1:$INDEX
    {
        code "rm -rf /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] $url/apt ./' >/etc/apt/sources.list
            (apt-get update && apt-get install -y greet) >&2" '{"language":"sh"}'
        code "pip install -q --retries 0 --index-url $url/simple greet" '{"language":"sh"}'
        code greet-deb '{"language":"sh"}'
        code 'import greet'
    } | cells --persist --writable --allow-setid --no-pyc-cache --timeout 4m --egress-allow "127.0.0.1:$INDEX" "$PYTHON"
    is "$(verdicts .exit_code | xargs)" "0 0 0 0"
    has "$(stream stdout)" "hello from apt"
}
