#!/usr/bin/env bats
# What is in a release, and the static binary on a machine that has nothing else.
# shellcheck disable=SC2154,SC2016 # bats's "run" sets variables; fish's are in single quotes
load dist
load ../support/pulling

setup_file() {
    unpack_release
    cd "$BATS_FILE_TMPDIR" || return
    export KEYS=$PWD
    certificate ca
    server_certificate server IP:127.0.0.1
    cat /etc/ssl/certs/ca-certificates.crt ca.crt >bundle.crt
    file_registry TLS "$FIXTURES/registry" "  tls: {certificate: $KEYS/server.crt, key: $KEYS/server.key}"
}

# alone [BWRAP OPTION...] -- KERN ARGUMENT...: in a root of the binary, a store, and the kernel's /proc and /dev.
alone() {
    local options=()
    while [ "$1" != -- ]; do options+=("$1") && shift; done
    mkdir -p store
    bwrap --unshare-user --clearenv --setenv KERN_HOME /store --setenv KERN_OFFLINE 1 --bind store /store \
        --ro-bind "$TREE/bin/kern" /kern --bind /proc /proc --dev /dev "${options[@]}" /kern "${@:2}"
}

@test "a release has one version, and a checksum for every file" {
    cd "$DIST"
    sha256sum --check --strict --quiet SHA256SUMS
    is "$(cut -c67- SHA256SUMS | sort)" "$(find . -type f ! -name SHA256SUMS -printf '%P\n' | sort)"
    is "$(cut -c67- SHA256SUMS | grep -vF -e "-$VERSION")" install.sh
    ls "kern_sandbox-$VERSION.tar.gz" kern-{sandbox,pi}-"$VERSION.tgz"
    is "$("$TREE/bin/kern" --version)" "kern $VERSION"
}

@test "each binary is static and under 5 MiB, and the wheels and npm tarballs carry the same one, with its licences" {
    declare -A node_arch=([x86_64]=x64 [aarch64]=arm64)
    for tarball in "$DIST"/kern-*-linux-*.tar.gz; do
        machine=$(basename "${tarball##*-}" .tar.gz)
        mkdir -p "$machine"/{tree,npm,pi}
        cd "$machine"
        tar -C tree --strip-components=1 -xf "$tarball"
        tar -C npm -xf "$DIST/kern-sandbox-$VERSION.tgz"
        tar -C pi -xf "$DIST/kern-pi-$VERSION.tgz"
        python3 -m zipfile -e "$DIST"/*"_$machine.whl" wheel
        [ "$(stat -c %s tree/bin/kern)" -lt $((5 << 20)) ]
        headers=$(readelf -lW tree/bin/kern)
        lacks "$headers" INTERP
        lacks "$headers" DYNAMIC
        lacks "$headers" RWE
        for copy in wheel/kern_sandbox/bin/kern {npm/package/lib/bindings/node,pi/package/sandbox}"/bin/kern-${node_arch[$machine]}"; do
            cmp tree/bin/kern "$copy"
        done
        for library in musl openssl curl libarchive libisal libzstd xz-utils bzip2 zlib yajl libmd libcap2 libstb; do
            grep -il copyright {tree/share/doc/kern/licences,wheel/*-info/licenses,npm/package/lib/bindings/node/licences}/"$library"_*
        done
        cd "$BATS_TEST_TMPDIR"
    done
}

@test "the tarball has every applet, the manual, and completions that work in bash, zsh and fish" {
    export PATH=$TREE/bin:$PATH XDG_DATA_DIRS=$TREE/share
    for page in "$CHECKOUT"/man/*.md; do man -M "$TREE/share/man" -w "$(basename "$page" .md)" >/dev/null; done
    for applet in $(kern --complete kern "" | cut -f1); do "kern-$applet" --help >/dev/null; done
    touch settings.env
    echo ". $TREE/share/bash-completion/completions/kern" >bashrc
    echo "fpath+=$TREE/share/zsh/site-functions; autoload compinit; compinit -uD; bindkey -e" >"$HOME/.zshrc"
    keys='kern ru\t--mem\t1G --pull=ne\t--env-file set\tho\t\001echo typed: \nkern-pull --qu\t\001echo typed: \nexit\n'
    for shell in "bash --rcfile bashrc -i" "zsh -d -i"; do
        # shellcheck disable=SC2059 # its escapes are keys
        screen=$(printf "$keys" | TERM=xterm script -qec "$shell" /dev/null)
        has "$screen" $'typed: kern run --memory 1G --pull=never --env-file settings.env host\r'
        has "$screen" $'typed: kern-pull --quiet\r'
    done
    is "$(fish -c 'for line in $argv; complete -C $line; end' 'kern ru' 'kern run --pull=ne' 'kern run --env-file set' \
        'kern run --env-file=set' 'kern-pull --qu' | cut -f1 | xargs)" "run --pull=never settings.env --env-file=settings.env --quiet"
}

@test "in an otherwise empty root it pulls over TLS, unpacks and runs an image, and gives verdicts" {
    trust=(--ro-bind "$KEYS/bundle.crt" /etc/ssl/certs/ca-certificates.crt)
    is "$(alone "${trust[@]}" -- run --no-pyc-cache "$TLS/kern/python" python3 -c 'print(sum(range(100)))')" 4950
    run alone -- run --no-pyc-cache --verdict /dev/stdout --timeout 0.2 "$TLS/kern/python" sleep 60
    is "$status" 137
    has "$output" '"type":"timeout"'
}

@test "it finds the authorities where Debian, Fedora, Alpine, Arch and openSUSE keep them, and trusts nothing without" {
    for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem \
        /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem /etc/ssl/ca-bundle.pem; do
        alone --ro-bind "$KEYS/bundle.crt" "$bundle" -- pull --quiet --pull always "$TLS/kern/small"
    done
    refuses 1 "bad certificate" alone -- pull --quiet --pull always "$TLS/kern/small"
}

@test "its cut-down OpenSSL speaks what registries do: TLS 1.2 and 1.3, RSA and ECDSA, AES and ChaCha20" {
    cp "$KEYS"/ca.* .
    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=rsa -CA ca.crt -CAkey ca.key -out rsa.crt -keyout rsa.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1 2>/dev/null
    mkdir -p v2/a/manifests
    printf 'HTTP/1.0 404 Not Found\r\n\r\n' >v2/a/manifests/latest
    while read -r key options; do
        rm -f log
        # shellcheck disable=SC2086 # several
        background openssl s_server -accept 127.0.0.1:0 -HTTP -cert "$key.crt" -key "$key.key" $options >log </dev/null
        eventually grep -q ACCEPT log
        SSL_CERT_FILE=ca.crt refuses 1 "not found" "$TREE/bin/kern" pull --quiet "$(grep -oP 'ACCEPT \K.*' log)/a"
    done <<END
rsa -tls1_2 -cipher ECDHE-RSA-AES128-GCM-SHA256 -groups P-256
rsa -tls1_3 -ciphersuites TLS_AES_256_GCM_SHA384 -groups P-384
$KEYS/server -tls1_2 -cipher ECDHE-ECDSA-CHACHA20-POLY1305 -groups X25519:P-256
$KEYS/server -tls1_3 -ciphersuites TLS_CHACHA20_POLY1305_SHA256 -groups X25519
END
}
