#!/usr/bin/env bats
# Who stopped the run.
load support/helpers

setup_file() {
    pull_images
}

@test "a clean run prints its output, and kern adds nothing" {
    box "$PYTHON" python3 -c 'print(sum(range(100)))'
    ended null 0
    is "$output [$stderr]" "4950 []"
}
