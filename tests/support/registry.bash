# shellcheck shell=bash
# shellcheck disable=SC2034 # for the scripts that load this

# start_registry STORAGE WORK [YAML]
# Starts docker-registry on a free loopback port, and sets REGISTRY (HOST:PORT) and REGISTRY_PID. WORK takes its
# configuration and log. YAML goes at the end of the configuration, which is inside its "http:" section.
start_registry() {
    local config
    config=$(mktemp "$2/registry.XXXXXX")
    cat >"$config" <<END
version: 0.1
log: {level: info, accesslog: {disabled: false}}
storage: {filesystem: {rootdirectory: "$1"}}
http:
  addr: 127.0.0.1:0
${3:-}
END
    REGISTRY_LOG=$config.log
    : >"$REGISTRY_LOG"
    # It would read every REGISTRY_* variable as a setting.
    env -i PATH="$PATH" docker-registry serve "$config" >>"$REGISTRY_LOG" 2>&1 3>&- 9>&- &
    REGISTRY_PID=$!
    for _ in $(seq 300); do
        REGISTRY=$(grep -om1 'listening on 127.0.0.1:[0-9]*' "$REGISTRY_LOG" | cut -d' ' -f3) || true
        [ -z "$REGISTRY" ] || return 0
        sleep 0.1
    done
    echo "docker-registry did not start:" "$(cat "$REGISTRY_LOG")" >&2
    return 1
}
