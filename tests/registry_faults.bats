#!/usr/bin/env bats
# kern-pull through a front that misbehaves.
# shellcheck disable=SC2154,SC2016 # bats's "run" and "front" set variables; an inner shell's are in single quotes
load support/helpers
load support/pulling

setup_file() {
    name_small_blobs
}

# The Range of each request for the big layer.
ranges() {
    grep "$BIG" FRONT.log | cut -d' ' -f2 | xargs
}

# has_part SIZE: that much of the big layer has arrived.
has_part() {
    [ "$(stat -c %s "$KERN_HOME/tmp/$BIG.part" 2>/dev/null)" = "$1" ]
}

# kill_midway SIZE: the front must hold the big layer there.
kill_midway() {
    background kern pull --quiet "$FRONT/kern/small"
    eventually has_part "$1"
    kill -KILL $!
    wait $! || true
}

# waiting COUNT PID...: so many of them wait for a lock.
waiting() {
    local IFS='|'
    [ "$(grep -Ec -- "-> FLOCK .* WRITE (${*:2}) " /proc/locks)" = "$1" ]
}

@test "layers download in parallel" {
    front FRONT "$BIG 1 hold 1000 go"
    background kern pull --quiet "$FRONT/kern/small" >record
    eventually test -e "$KERN_HOME/blobs/$LITTLE"
    [ ! -e "$KERN_HOME/blobs/$BIG" ]
    touch go
    wait $!
}

@test "a 429 is waited out for as long as Retry-After says" {
    front FRONT "manifests all busy 1"
    pulls_small "$FRONT/kern/small"
    is "$(grep -c manifests FRONT.log)" 2
}

@test "a 429 with a long Retry-After is rate-limited at once" {
    front FRONT "manifests all status 429 3600"
    cannot_pull "rate-limited: $FRONT allows no more pulls for now; try again much later" "$FRONT/kern/small"
    is "$(grep -c manifests FRONT.log)" 1
}

@test "a 5xx or a hang-up is tried again, at every step" {
    front FRONT "token 1 status 500" "token all issue_token 99" "manifests 1 hang_up" "manifests 1 status 503" \
        "$CONFIG 1 status 502" "$BIG 1 status 408" "$LITTLE 2 hang_up" ". all with_token"
    pulls_small "$FRONT/kern/small"
}

@test "a lasting 5xx ends after five tries" {
    front FRONT "$BIG all status 503"
    cannot_pull "answered HTTP 503; try again later" "$FRONT/kern/small"
    is "$(ranges)" "- - - - -"
}

@test "a plain registry's 400 is not taken for a TLS port, and is not tried again" {
    front FRONT "manifests all status 400"
    cannot_pull "answered HTTP 400; check that it is a registry" "$FRONT/kern/small"
    is "$(grep -c manifests FRONT.log)" 1
}

@test "a dropped download resumes, as often as it gets further" {
    front FRONT "manifests 1 drop 100" "$BIG 6 drop 1000"
    pulls_small "$FRONT/kern/small"
    is "$(ranges)" "- bytes=1000- bytes=2000- bytes=3000- bytes=4000- bytes=5000- bytes=6000-"
}

@test "a download with no length resumes too" {
    front FRONT "$BIG 1 drop_unsized 1000"
    pulls_small "$FRONT/kern/small"
    is "$(ranges)" "- bytes=1000-"
}

@test "a server that ignores ranges starts the layer again; one that sends another range is refused" {
    front FRONT "$BIG 1 drop 1000" "$BIG 1 wrong_range" "$BIG all ignore_range"
    cannot_pull "another range than was asked for" "$FRONT/kern/small"
    pulls_small "$FRONT/kern/small"
    is "$(ranges)" "- bytes=1000- bytes=1000-"
}

@test "a stalled download resumes" {
    front FRONT "$BIG 1 stall 1000"
    KERN_STALL_TIMEOUT=1 pulls_small "$FRONT/kern/small"
    has "$(ranges)" "- bytes=1000-"
}

@test "a registry that hangs up or stays silent ends the pull" {
    front FRONT "manifests 4 hang_up" "manifests all stall"
    KERN_STALL_TIMEOUT=1 cannot_pull "broke: it stalled" "$FRONT/kern/small"
}

@test "one layer's failure ends the others, which keep what they have" {
    head -c 1000 /dev/zero >zeros
    front FRONT "$BIG all hold 1000 never" "$LITTLE all serve pipe"
    mkfifo pipe
    KERN_STALL_TIMEOUT=10m background kern pull --quiet "$FRONT/kern/small" 2>error
    eventually has_part 1000
    cat zeros >pipe
    wait $! || status=$?
    is "$status" 1
    has "$(<error)" "blob sha256:$LITTLE is corrupt"
    has_part 1000
}

@test "a token that expires during a pull is renewed" {
    front FRONT "token all issue_token 2" "$BIG 2 with_token drop 1000" ". all with_token"
    pulls_small "$FRONT/kern/small"
    [ "$(grep -c ^/token FRONT.log)" -ge 3 ]
}

@test "a token that never works is denied; a broken token service is named" {
    printf %s '{"token": "a\r\nb"}' >bad
    front FRONT "token 1 status 404" "token 1 serve bad" "token all issue_token 0" ". all with_token"
    cannot_pull "the token service of $FRONT answered HTTP 404" "$FRONT/kern/small"
    cannot_pull "gave no token" "$FRONT/kern/small"
    cannot_pull "denied: " "$FRONT/kern/small"
}

@test "credentials do not follow a redirect to another origin, and a range does" {
    front STORAGE "$BIG 1 drop 1000" ". all no_authorization"
    front FRONT "token all issue_token 99" "blobs all with_token redirect http://$STORAGE" ". all with_token"
    pulls_small "$FRONT/kern/small"
    has "$(<STORAGE.log)" "$BIG?signature=hush bytes=1000- -"
    lacks "$(<STORAGE.log)" Bearer
}

@test "credentials follow a redirect within the registry" {
    front FRONT "token all issue_token 99" "$BIG 1 with_token redirect" ". all with_token"
    pulls_small "$FRONT/kern/small"
    has "$(<FRONT.log)" "$BIG?signature=hush - Bearer token0"
}

@test "a redirect's target cannot ask for credentials, and its signature is not shown" {
    front STORAGE "token all issue_token 99" ". all with_token"
    front FRONT "blobs all redirect http://$STORAGE"
    cannot_pull "redirected to a host that answered HTTP 401" "$FRONT/kern/small"
    lacks "$stderr$(cut -d' ' -f1 STORAGE.log | grep -v /blobs/)" token
    lacks "$stderr" hush
}

@test "a redirect loop ends" {
    front FRONT ". all redirect"
    cannot_pull "redirected more than 10 times" "$FRONT/kern/small"
}

@test "a manifest over 4 MiB, a web page and schema 1 are refused" {
    echo '<html>Sign in to the Wi-Fi</html>' >page
    echo '{"schemaVersion": 1, "fsLayers": []}' >old
    front FRONT "manifests 1 endless" "manifests 1 serve page" "manifests 1 serve old"
    cannot_pull "manifest is larger than the limit of 4 MiB" "$FRONT/kern/small"
    cannot_pull "manifest is not valid JSON" "$FRONT/kern/small"
    cannot_pull "schema 1, which is obsolete" "$FRONT/kern/small"
    [ ! -e "$KERN_HOME" ]
}

@test "a registry that cannot be reached is offline, and the message offers host" {
    front FRONT --deaf
    cannot_pull "offline: cannot reach http://$FRONT" "$FRONT/kern/small"
    has "$stderr" "'host'"
}

@test "a pull is killed midway, then three start at once: all succeed, with one download" {
    front FRONT "$BIG 1 hold 300000 never" "$BIG 1 hold 1000 go"
    kill_midway 300000
    is "$(ls "$KERN_HOME/names")" ""
    blobs_are_whole
    for i in 1 2 3; do
        background kern pull --quiet "$FRONT/kern/small" >"record$i"
    done
    eventually waiting 2 "${STARTED[@]: -3}"
    touch go
    for pid in "${STARTED[@]: -3}"; do wait "$pid"; done
    is "$(ranges)" "- bytes=300000-"
    is "$(cat record? | uniq -c | awk '{ print $1 }') [$(ls "$KERN_HOME/tmp")]" "3 []"
    blobs_are_whole
    pulls_small --pull never "$FRONT/kern/small"
}

@test "a damaged leftover is fetched again" {
    front FRONT "$BIG 1 hold 1000 never"
    kill_midway 1000
    flip "$KERN_HOME/tmp/$BIG.part" 500
    pulls_small "$FRONT/kern/small"
    is "$(ranges)" "- bytes=1000- -"
}

@test "a full disk gives one line and leaves no half of a layer, and the pull works once there is room" {
    mkdir disk
    KERN_HOME=$PWD/disk/store run --separate-stderr unshare -Urm sh -ec '
        mount -t tmpfs -o size=4m none disk
        head -c 3800k /dev/zero >disk/filler
        kern pull --quiet "$1" || find "$KERN_HOME" -name "$2*" -o -path "*/names/*"
        rm disk/filler
        kern pull --quiet "$1" >/dev/null' - "$SMALL" "$BIG"
    is "$status ${#stderr_lines[@]} [$output]" "0 1 []"
    has "$stderr" "No space left on device; free some space"
}

# on_terminal COLUMNS: pulls on a pty whose output goes to the file "screen".
on_terminal() {
    TERM=xterm background script -qefc "stty cols $1 rows 24; kern pull $FRONT/kern/small >record" /dev/null \
        </dev/null >screen
}

@test "a terminal gets a bar for each layer, within its width, and they are erased at the end" {
    front FRONT "$BIG 1 hold 524288 go" "$LITTLE 1 hold 0 go"
    on_terminal 60
    eventually grep -Eq "${BIG:0:12} \[#+ +\] 512 KiB / " screen
    eventually grep -Eq "${LITTLE:0:12} \[ +\] 0 " screen
    touch go
    wait $!
    is "$(sed 's/\x1b\[[0-9]*[AJ]//g' screen | grep -F '] ' | awk 'length > 60')" ""
    is "$(grep -o $'\e\\[[0-9]*A' screen | tr -dc '0-9\n' | awk '{ up += $1 } END { print up }')" "$(grep -cF '] ' screen)"
    has "$(tail -1 screen)" $'\e[J'"kern-pull: pulled $FRONT/kern/small:latest"
    is "$(jq -r .config.digest record)" "sha256:$CONFIG"
}

@test "a file, and a terminal too narrow for bars, get plain lines" {
    front FRONT "$BIG all hold 524288 go"
    on_terminal 30
    KERN_HOME=$PWD/other background kern pull "$FRONT/kern/small" 2>log >/dev/null
    for file in screen log; do
        eventually grep -q "pulling $FRONT/kern/small:latest: 512.* KiB of " "$file"
    done
    touch go
    wait "${STARTED[@]: -2}"
    lacks "$(cat screen log)" $'\e'
}
