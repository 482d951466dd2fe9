#!/usr/bin/env bats
# Forked calls under cgroup v2.

load ../support/helpers
load ../support/cells

CASES=$BATS_TEST_DIRNAME/../cases

@test "a call is forked into a cgroup of its own, which holds its caps and has none of the template's memory" {
    {
        code 'print(open("/proc/self/cgroup").read(), end="")' '{"timeout_s":120}'
        code 'x = b"x" * (100 << 20)' '{"timeout_s":120}'
        code 1 '{"timeout_s":120}'
    } | forked_cells --memory 64M host
    is "$(verdicts '[.fault.type, .limits.memory]' | uniq | xargs)" "[null,cgroup2] [oom,cgroup2] [null,cgroup2]"
    is "$(stream stdout) $(verdicts .started | uniq)" "0::/ forked"
}

# shared_cases WARM. The guest has no registry, pandas or Node.
shared_cases() {
    local elsewhere='no such interpreter|missing image|setup|pandas gives|a Node cell'
    "$CASES/judge.py" --jobs 1 --image host --settings "{\"warm\": $1}" --only "^(?!.*($elsewhere))" \
        "$CASES"/*.toml -- "$CASES/drive_cli.py"
}

@test "the shared cases, forked" {
    shared_cases true
}

@test "the shared cases, cold" {
    shared_cases false
}
