# shellcheck shell=bash
# Web servers on the loopback, and package indexes for them to serve. Each package is called greet.

# start_origin NAME [OPTIONS]: for setup_file. Serves $SITE, logs to $SITE.NAME.log, and exports the port as NAME.
start_origin() {
    export SITE=$BATS_FILE_TMPDIR/site
    mkdir -p "$SITE"
    python3 "$SUPPORT/origin.py" "$SITE" "$SITE.$1.port" "${@:2}" >"$SITE.$1.log" 2>&1 3>&- &
    echo $! >>"$SITE.pids"
    eventually test -e "$SITE.$1.port"
    export "$1=$(<"$SITE.$1.port")"
}

stop_origins() {
    xargs kill <"$SITE.pids"
}

# publish_wheel: under $SITE/simple, with a module and a command.
publish_wheel() (
    mkdir -p "$SITE/simple/greet" "$SITE.wheel/greet-1.0.dist-info"
    cd "$SITE.wheel" || exit
    printf 'def main():\n    print("hello from pip")\n' >greet.py
    printf 'Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n' >greet-1.0.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >greet-1.0.dist-info/WHEEL
    printf '[console_scripts]\ngreet = greet:main\n' >greet-1.0.dist-info/entry_points.txt
    touch greet-1.0.dist-info/RECORD
    python3 -m zipfile -c "$SITE/simple/greet/greet-1.0-py3-none-any.whl" greet.py greet-1.0.dist-info
)

# publish_npm URL: under $SITE/npm, with a module and a command. URL is where $SITE is served.
publish_npm() (
    mkdir -p "$SITE/npm" "$SITE.npm/package"
    cd "$SITE.npm" || exit
    echo 'module.exports = "hello from npm"' >package/index.js
    printf '#!/usr/bin/env node\nconsole.log(require("./index.js"))\n' >package/cli.js
    echo '{"name": "greet", "version": "1.0.0", "bin": {"greet-js": "cli.js"}}' >package/package.json
    tar -czf "$SITE/npm/greet.tgz" package
    jq --arg tarball "$1/npm/greet.tgz" --arg shasum "$(sha1sum <"$SITE/npm/greet.tgz" | cut -d' ' -f1)" \
        '{name, "dist-tags": {latest: .version}, versions: {(.version): (. + {dist: {$tarball, $shasum}})}}' \
        package/package.json >"$SITE/npm/greet"
)

# publish_deb: a flat repository under $SITE/apt. The package does what real ones do and one id makes hard: it
# adds a user, gives files away, and brings a setuid program and a read-only file.
publish_deb() (
    mkdir -p "$SITE/apt" "$SITE.deb"/{DEBIAN,usr/bin}
    cd "$SITE.deb" || exit
    printf '#!/bin/sh\necho hello from apt\n' >usr/bin/greet-deb
    printf 'Package: greet\nVersion: 1.0\nArchitecture: all\nMaintainer: kern <kern@localhost>\nDescription: greets\n' \
        >DEBIAN/control
    printf '#!/bin/sh -e\nuseradd --system greeter\ninstall -d -o greeter -g adm -m 2750 /var/lib/greet\n' \
        >DEBIAN/postinst
    chmod 755 DEBIAN DEBIAN/postinst
    install -m 440 /dev/null usr/bin/greet.conf
    chmod 4755 usr/bin/greet-deb
    dpkg-deb --root-owner-group --build . "$SITE/apt/greet.deb" >/dev/null
    cd "$SITE/apt" || exit
    {
        dpkg-deb --field greet.deb
        printf 'Filename: ./greet.deb\nSize: %s\nSHA256: %s\n' "$(stat -c %s greet.deb)" \
            "$(sha256sum <greet.deb | cut -d' ' -f1)"
    } >Packages
)
