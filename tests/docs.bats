#!/usr/bin/env bats
# The README and the manual. frameworks/examples.bats runs the examples that need a framework.
# bats file_tags=once
# shellcheck disable=SC2016,SC2154 # Markdown; set by the helpers
load support/helpers
load support/examples

@test "the examples of every page do what it says" {
    examples_of_every_page
}

@test "a wrong example of each kind is caught" {
    printf '```%b\n```\n' 'console\n$ echo 1\n2' 'sh\nfalse\ntrue' 'python\nprint(12)  # 1' 'js\nconsole.log(12); // 1' \
        'python\nprint(1)  # 2\nprint(2)  # 1' 'json\n{' 'bash\ntrue' 'sh nrun\ntrue' 'sh norun\nfalse' 'sh needs=absent\ntrue' >page.md
    run examples page.md
    is "$status ${lines[-1]}" "1 8 blocks run, 8 failures"
    run examples page.md "$TOOLS"
    is "$status ${lines[-1]}" "1 1 blocks run, 1 failures"
}

@test "every page that the manual or the README names exists" {
    cd "$SOURCE"
    missing=$({
        grep -ohP '\bkern[a-z-]*(\*\*)?\(\d\)' README.md man/*.md | tr -d '*)' | sed 's|(|.|; s|.*|man/&.md|'
        grep -oP '\]\(\Kman/[^)#]*' README.md
    } | sort -u | while read -r page; do [ -e "$page" ] || echo "$page"; done)
    is "$missing" ""
}

@test "the README links to every page" {
    cd "$SOURCE"
    is "$(for page in man/*.md; do grep -qF "]($page)" README.md || echo "$page"; done)" ""
}
