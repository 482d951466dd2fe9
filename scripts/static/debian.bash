# shellcheck shell=bash
# Fetches from Debian with apt, through private lists in $APT: this machine's own packages and lists stay as they are,
# root is not needed, and apt checks Debian's signatures.

# mirror SUFFIX: the address that this machine uses for its own release (no suffix) or for its "-security".
mirror() {
    if [ -n "${DEBIAN_MIRROR:-}" ]; then
        echo "${DEBIAN_MIRROR%/}$1"
        return
    fi
    local own
    own=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # shellcheck disable=SC2016 # for apt
    grep -qx ID=debian /etc/os-release &&
        apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $own$1" | sed -n 1p | grep . && return
    echo "no Debian$1 mirror is among this machine's apt sources; set DEBIAN_MIRROR to one, ending in /debian" >&2
    return 1
}

# debian RELEASE ARCHITECTURE APT-GET-ARGUMENT...
debian() {
    local dir=$APT/$1-$2 signed="[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" main security
    local options=(-qq -o "Dir::Etc::SourceList=$dir/sources.list" -o Dir::Etc::SourceParts=/dev/null -o "Dir::Cache=$dir" -o Dir::Cache::pkgcache=packages.bin
        -o "Dir::State::Lists=$dir/lists" -o Dir::State::status=/dev/null -o "APT::Architecture=$2" -o Acquire::Retries=3
        -o "APT::Architectures=$2" -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)")
    mkdir -p "$dir/lists/partial"
    # Several libraries are built at once, and apt does not wait for its own lock.
    (
        flock 8
        [ ! -e "$dir/updated" ] || exit 0
        main=$(mirror "")
        security=$(mirror -security)
        printf '%s\n' {deb,deb-src}" $signed "{"$main $1","$security $1-security"}" main" >"$dir/sources.list"
        apt-get "${options[@]}" --error-on=any update
        touch "$dir/updated"
    ) 8>"$dir/updating"
    apt-get "${options[@]}" "${@:3}"
}
