#!/usr/bin/env bats
# Many boxes under one kern-cell. The scenarios are in tests/sandbox.
load support/helpers

setup_file() {
    pull_images
}

# scenario FILE NAME: with a TMPDIR of its own, in which leftovers show.
scenario() {
    mkdir tmp
    IMAGE=$PYTHON TMPDIR=$PWD/tmp /usr/bin/python3 -B "$BATS_TEST_DIRNAME/sandbox/$1.py" "$2" 3>&-
}

@test "boxes that sleep all run at once, on one core, under one supervisor" {
    scenario concurrency sleepers_all_run
}

@test "no more run than concurrency allows, and a cancel finds its id" {
    scenario concurrency limit_holds
}

@test "requests wait while busy boxes fill the cores" {
    scenario concurrency busy_boxes_wait
}

@test "endless loops do not hold a request back for ever" {
    scenario concurrency endless_loops_hold_nobody_back
}

@test "a timeout that was spent waiting for a core says so, and no other does" {
    scenario concurrency starved_timeout
}

@test "a connection that is not read delays no other, and not its own deadline" {
    scenario concurrency slow_reader
}

@test "a cell that finished in time is no timeout, though kern-cell saw it late" {
    scenario concurrency busy_cell_causes_no_timeout
}

@test "no code runs past its deadline while kern-cell is stopped" {
    scenario concurrency stopped_cell_lifts_no_deadline
}

@test "each connection can have a kernel, which ends with it" {
    scenario concurrency kernels
}

@test "the end of a connection kills its box, and its unfinished line never runs" {
    scenario concurrency dropped_connection
}

@test "a box that can see the socket is not served" {
    scenario concurrency box_cannot_connect
}

@test "a private workspace outlives a kern-cell that is killed, until its client lets go" {
    scenario concurrency resume
}

@test "nothing that a box leaves outside its volumes is in the next" {
    scenario sharing nothing_passes_on
}

@test "boxes that run side by side share no namespace and no scratch space" {
    scenario sharing siblings_are_apart
}

@test "a box that copies the root has the mounts and privileges of the one that built it" {
    scenario sharing later_boxes_are_like_the_first
}

@test "a box that was built ahead shows the volumes as they are now" {
    scenario sharing spare_is_never_stale
}

@test "a volume that has come to hold credentials is refused from the next call on" {
    scenario sharing volumes_are_judged_for_each_box
}

@test "other sandboxes' workspaces are hidden in a volume, also if their directory is made anew" {
    scenario sharing other_workspaces_stay_hidden
}

@test "each box has the whole memory cap, and one that passes it takes no other along" {
    scenario sharing caps_are_each_box_s_own
}

@test "one proxy serves every box, puts a refusal in the right verdict, and is replaced if it is killed" {
    scenario sharing one_proxy
}
