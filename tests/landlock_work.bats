#!/usr/bin/env bats
# What users need works under Landlock. Every index is on the loopback.
# shellcheck disable=SC2016,SC2154 # text for the shell in the box; the helpers set variables
load support/helpers
load support/origin
load support/pulling
load support/python

CASES=$BATS_TEST_DIRNAME/cases

setup_file() {
    stage_package
    start_origin INDEX
    echo hello >"$SITE/greeting"
    publish_wheel
    publish_npm "http://127.0.0.1:$INDEX"
}

teardown_file() {
    stop_origins
}

# judge SETTINGS ARGUMENT...
judge() {
    SMALL=$SMALL "$CASES/judge.py" --known "$CASES/known/landlock.toml" \
        --settings "$(jq -c '.isolation = "landlock"' <<<"$1")" "${@:2}" -- "$CASES/drive_cli.py" 3>&-
}

# table SETTINGS LEFT_OUT: with no cgroup, only the watchdog holds the PID cap. That ends the box, and refuses no fork.
table() {
    local left_out=$2
    box --isolation landlock host true
    [ "$(field .limits.pids)" != watchdog ] || left_out+='|the PID cap refuses a fork'
    judge "$1" --only "^(?!$left_out)" "$CASES"/*.toml
}

@test "landlock: the shared cases give their answers, but for the known differences" {
    table {} pandas
}

# bats test_tags=once
@test "landlock: so they do with no template" {
    table '{"warm": false}' '$'
}

# bats test_tags=once
@test "landlock: so do the runners' cases, and a cell is like a script" {
    judge {} "$CASES"/runners/{host,python,notebook,node,pip}.toml
    "$CASES/runners/like_a_script.py" '{"isolation": "landlock"}' forked
}

# bats test_tags=once
@test "landlock: a known difference that passes, or fails in another way, is a failure" {
    printf '[[case]]\nname = "%s"\n[[case.step]]\nrun = ["%s"]\n' passes true differs false fails ./missing >cases.toml
    printf '[[difference]]\nsays = "expected 0, got 1\\n"\ncases = ["passes", "differs", "fails"]\n' >known.toml
    run -1 judge {} --known known.toml cases.toml
    has "$output" $'FAILED on host: passes\n    it passes'
    has "$output" "FAILED on host: fails"
    has "${lines[-1]}" "1 of 3 cases passed"
}

@test "landlock: languages, files, batches, projects and everyday programs, from Python" {
    unit_tests python3 test_landlock.Calls
}

@test "landlock: a forked call is like a cold one" {
    unit_tests python3 test_landlock.Forking
}

# bats test_tags=once
@test "landlock: a child finds the paths that its template remembers, in each version of Python" {
    needs python-3.8 python-newest
    for python in python3 "$TOOLS"/python-{3.8,newest}/bin/python3; do
        PYTHONPATH=$BATS_TEST_DIRNAME/../lib/runner/in_box "$python" -B "$BATS_TEST_DIRNAME/runner/test_moving.py" 3>&-
    done
}

# bats test_tags=once
@test "landlock: forked calls with pandas and matplotlib" {
    unit_tests python3 test_landlock.Science
}

@test "landlock: an allow-list, and the host's network" {
    unit_tests python3 test_landlock.Network
}

@test "landlock: pip and npm in a set-up" {
    unit_tests python3 test_landlock.Packages.test_what_a_setup_installs_is_in_every_box
}

# bats test_tags=once
@test "landlock: pip and npm in a call, and npm -g in a set-up" {
    unit_tests python3 test_landlock.Packages -k what_a_call_installs -k globally
}

# bats test_tags=once
@test "landlock: a set-up takes the user's indexes and authority, and may leave files in its home" {
    certificate ca
    server_certificate server IP:127.0.0.1
    cat server.crt server.key >server.pem
    start_origin MIRROR --tls "$PWD/server.pem"
    mkdir -p home/.config/pip
    printf '[global]\nindex-url = https://127.0.0.1:%s/simple\ncert = %s\n' "$MIRROR" "$PWD/ca.crt" >home/.config/pip/pip.conf
    echo "registry=http://127.0.0.1:$INDEX/npm/" >home/.npmrc
    HOME=$PWD/home box --isolation landlock --setup 'test -n "$PIP_INDEX_URL" && test -r "$npm_config_globalconfig" &&
        python3 -m pip install -q --disable-pip-version-check --retries 0 greet &&
        npm install --no-audit --no-fund --no-update-notifier --fetch-retries 0 greet &&
        mkdir -p ~/.cache && echo kept >~/.cache/browser' host sh -c 'greet; greet-js; cat "$XDG_CACHE_HOME/browser"'
    ended null 0
    is "$output" $'hello from pip\nhello from npm\nkept'
}

# bats test_tags=once
@test "landlock: the newest Node runs TypeScript, which imports a set-up's package from a workspace of the user's" {
    needs node-current
    local node
    node=$(realpath "$TOOLS/node-current/env")
    jq -nc '{language: "ts", code: "import own from \"own\"; const n: number = await own; console.log(n)"}' |
        kern cell --isolation landlock --workspace work -v "$node:$node:ro" -e "PATH=$node/bin:/usr/bin" \
            --setup 'mkdir -p node_modules/own; echo "module.exports = 2" >node_modules/own/index.js' host >events
    is "$(jq -j '.text // empty' events)" 2
}

@test "landlock: Node keeps its heap within the cap" {
    box --isolation landlock --timeout 200 host node -p 'v8.getHeapStatistics().heap_size_limit < 2 ** 29'
    ended null 0
    is "$output" true
}

# bats test_tags=once
@test "landlock: notebooks' libraries give results, DuckDB starts, and joblib's workers live" {
    needs notebook
    local lib
    lib=$(realpath "$TOOLS/notebook/lib")
    judge "$(jq -nc --arg lib "$lib" '{mounts: {($lib): [$lib, "ro"]}, env: {PYTHONPATH: $lib}, timeout_s: 200}')" \
        "$CASES"/runners/{libraries,planners}.toml
}

@test "landlock: MCP's tools work, and tell a model where it can write" {
    KERN_ISOLATION=landlock /usr/bin/python3 -B "$BATS_TEST_DIRNAME/mcp/landlock.py" tools 3>&-
}

@test "landlock: a model is told why a path or a port is closed" {
    KERN_ISOLATION=landlock /usr/bin/python3 -B "$BATS_TEST_DIRNAME/mcp/landlock.py" advice 3>&-
}

# bats test_tags=once
@test "landlock: the Node package" {
    run -0 node --test-reporter=tap "$BATS_TEST_DIRNAME/node/landlock.test.js"
    has "$output" "ok 2 "
}

# bats test_tags=once
@test "landlock: LangChain's code tool and shell policy" {
    needs langchain
    "$TOOLS/langchain/bin/python" -W ignore::ResourceWarning -m unittest test_landlock_agents 3>&-
}

# bats test_tags=once
@test "landlock: kern-pi says why it cannot run" {
    KERN_ISOLATION=landlock run -0 node --input-type=module -e "
        import { Box } from '$BATS_TEST_DIRNAME/../lib/bindings/pi/box.js'
        await new Box('$PWD', () => {}, () => {}).open().catch((error) => console.log(error.message))"
    has "$output" "needs namespaces, and KERN_ISOLATION=landlock has none"
}
