#!/usr/bin/env bats
# Large programs that plan by the machine, or write to the home. "make test-programs" runs these.
# shellcheck disable=SC2016,SC2154 # text for the shell in the box; "box" sets $stderr
load ../support/helpers
load ../support/cells

@test "a JVM finds its cap with no line on stderr where a cgroup holds it, and by a variable elsewhere" {
    local heap='java -XX:+PrintFlagsFinal -version 2>&1 | awk "/^Picked/ { print \$1 } \$2 == \"MaxHeapSize\" { print \$4 / 2^20 }"'
    KERN_CGROUP=none box -m 1G host sh -c "$heap"
    is "$output" $'Picked\n512'
    box -m 1G host sh -c "$heap"
    local expected=$'Picked\n512'
    [[ $(field .limits.memory) != cgroup* ]] || expected=256
    is "$output" "$expected"
    code "$heap" '{"language": "sh"}' | cells -m 1G host
    is "$(stream stdout)" "$expected"
}

@test "headless Chromium starts, and the home stays read-only" {
    box --timeout 3m -m 2G host sh -ec 'test ! -w ~; chromium --headless --no-sandbox --disable-gpu \
        --dump-dom "data:text/html,<script>document.write(6 * 7)</script>"'
    ended null 0
    has "$output" "<body>42</body>"
}

@test "so it does under Landlock" {
    # It makes a socket in its TMPDIR, whose path must be short.
    TMPDIR=/tmp box --isolation landlock --timeout 3m -m 2G host chromium --headless --no-sandbox --disable-gpu \
        --dump-dom "data:text/html,<script>document.write(6 * 7)</script>"
    ended null 0
    has "$output" "<body>42</body>"
}

@test "dotnet new starts, and the home stays read-only" {
    needs dotnet
    box --timeout 3m -m 2G -w /tmp -v "$(realpath "$TOOLS/dotnet/env/lib"):/opt/lib:ro" -e LD_LIBRARY_PATH=/opt/lib host \
        sh -ec 'test ! -w ~; /opt/lib/dotnet/dotnet new console -o app; cd app; /opt/lib/dotnet/dotnet run'
    ended null 0
    has "$output" "Hello, World!"
}
