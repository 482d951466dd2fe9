#!/usr/bin/env bats
# The examples in the README and the manual, run as they are written. support/examples.py has the rules.
# bats file_tags=once
# shellcheck disable=SC2016 # Markdown
load support/helpers

SOURCE=$BATS_TEST_DIRNAME/..

# With only a loopback, so that an example which should have been marked "norun" fetches nothing.
examples() {
    KERN_IMAGE=$PYTHON PYTHONPATH=$SOURCE/lib/bindings/python PYTHONDONTWRITEBYTECODE=1 \
        unshare --map-current-user --net --keep-caps \
        sh -c 'ip link set lo up && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"' - python3 "$SUPPORT/examples.py" "$1"
}

@test "the README's examples do what it says" {
    pull_images
    examples "$SOURCE/README.md"
}

@test "the recipes do what they say" {
    examples "$SOURCE/man/kern-recipes.7.md"
}

@test "the examples of kern-cell, kern-files and kern-draft do what they say" {
    examples "$SOURCE/man/kern-cell.1.md"
    examples "$SOURCE/man/kern-files.1.md"
    examples "$SOURCE/man/kern-draft.1.md"
}

@test "the examples of lasting and named sandboxes do what they say" {
    pull_images
    examples "$SOURCE/man/kern-lasting.7.md"
    examples "$SOURCE/man/kern-start.1.md"
}

@test "the example of kern-landlock does what it says" {
    examples "$SOURCE/man/kern-landlock.1.md"
}

@test "a wrong example of each kind is caught" {
    printf '```%b\n```\n' 'console\n$ echo 1\n2' 'sh\nfalse\ntrue' 'python\nprint(12)  # 1' 'json\n{' 'sh norun\nfalse' >page.md
    run examples page.md
    is "$status ${lines[-1]}" "1 4 blocks run, 4 failures"
}

@test "every page that the manual or the README names exists" {
    cd "$SOURCE"
    missing=$({
        grep -ohP '\bkern[a-z-]*(\*\*)?\(\d\)' README.md man/*.md | tr -d '*)' | sed 's|(|.|; s|.*|man/&.md|'
        grep -oP '\]\(\Kman/[^)#]*' README.md
    } | sort -u | while read -r page; do [ -e "$page" ] || echo "$page"; done)
    is "$missing" ""
}
