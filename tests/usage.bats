#!/usr/bin/env bats
# Bad input, help, and the manual.
load support/helpers

SOURCE=$BATS_TEST_DIRNAME/..

applets() {
    kern --help | sed -n 's/^  \([a-z]*\)  *[A-Z].*/\1/p'
}

@test "bad input gets one line that names the cause, before anything is created" {
    fresh_store
    printf 'export A=1\n' >shell.env
    while IFS='|' read -r code part words; do
        # shellcheck disable=SC2086 # the words of the command
        refuses "$code" "$part" kern run $words </dev/null
    done <<END
2|unknown option --frob|--frob $SMALL
2|unknown option -Z|-iZ $SMALL
2|--memory 'lots': expected a size|--memory lots $SMALL
2|too large|--memory=99999999999999999999 $SMALL
2|too large|-m 9000000000T $SMALL
2|a bare number is bytes|-m 512 $SMALL
2|too large|--pids-limit 4294967296 $SMALL
2|whole number|--pids-limit 1.5 $SMALL
2|--cpus '-1'|--cpus -1 $SMALL
2|cannot be turned off|--timeout 0 $SMALL
2|cannot be turned off|--timeout none $SMALL
2|expected a duration|--timeout 3x $SMALL
2|needs a value|--timeout
2|takes no value|--writable=no $SMALL
2|no image given|--rm
2|malformed image reference 'Python:3'|Python:3
2|malformed image reference|a@sha256:12
2|expected SRC:DST|-v /only $SMALL
2|unknown mode|-v .:/v:rx $SMALL
2|two mounts|-v .:/v --tmpfs /v/ $SMALL
2|--egress-allow|--network bridge $SMALL
2|exclude each other|--network host --egress-allow a.example $SMALL
2|absolute|-w relative $SMALL
2|up to 63 letters|--hostname $(printf %064d 0) $SMALL
2|No such file|--env-file absent $SMALL
2|line 1|--env-file shell.env $SMALL
2|not open|--verdict-fd 77 $SMALL
2|write the verdict to absent/v|--verdict absent/v $SMALL
2|options before the image|host --memory 1G true
1|volume absent: No such file|-v absent:/v $SMALL
END
    [ ! -e "$KERN_HOME" ]
    refuses 2 "unknown applet 'frob'" kern frob
    refuses 2 "no command" kern-seccomp
    refuses 2 "'a b'" kern run -m $'a\nb' host
}

@test "Docker's everyday flags work, or say what to use instead" {
    is "$(kern run --rm -i --init --read-only --cap-drop ALL --security-opt no-new-privileges -m128m --memory=1g -eA=1 --net=none host printenv A)" 1
    refuses 2 "--publish PORT" kern run -P host
    refuses 2 "--setup" kern run --privileged host
    refuses 2 "kern start" kern run -d host
}

@test "every applet has a link, help and a manual page that covers each of its options" {
    [ "$(applets | wc -l)" -ge 12 ]
    for applet in $(applets); do
        is "$(kern "$applet" --help)" "$("kern-$applet" -h)"
        page=$SOURCE/man/kern-$applet.1.md
        # kern-start has the options of kern-cell, and its page says so.
        [ "$applet" != start ] || page=$SOURCE/man/kern-cell.1.md
        for option in $(kern "$applet" --help | grep -oP '^  (-\w,|   ) \K--[\w-]+'); do
            grep -qE -e "$option([^a-z-]|\$)" "$page" || { echo "kern-$applet.1 lacks $option" && false; }
        done
    done
}

# bats test_tags=once
@test "make install honours PREFIX and DESTDIR, and what it installs runs" {
    make -s -C "$SOURCE" install BUILD="$PWD/build" CFLAGS=-O0 PREFIX=/opt/k DESTDIR="$PWD/dest"
    is "$(dest/opt/k/bin/kern-run host echo installed)" installed
    has "$(MANWIDTH=200 man -M dest/opt/k/share/man kern-run)" --pids-limit
    make -s -C "$SOURCE" uninstall BUILD="$PWD/build" PREFIX=/opt/k DESTDIR="$PWD/dest"
    is "$(find dest ! -type d)" ""
}

# bats test_tags=once
@test "the demo runs the verdict table, and every row is as it says" {
    run "$SOURCE/scripts/demo" "$(dirname "$(type -P kern)")"
    is "$status" 0
    has "$output" escape_blocked
}
