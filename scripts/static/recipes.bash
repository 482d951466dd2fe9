# shellcheck shell=bash
# shellcheck disable=SC2034 # for scripts/static/sysroot
# How each library is built: only what kern calls, as an archive. A recipe runs in the patched source, and installs into
# $ROOT. A change to one rebuilds that library alone.

# SOURCE/RELEASE, in the order of their needs. Each release named here must be one that gets security updates.
FOR_DATA=(yajl/bookworm libmd/trixie libcap2/trixie zlib/trixie bzip2/trixie libzstd/trixie xz-utils/trixie
    libisal/bookworm libarchive/trixie libstb/trixie)
FOR_TLS=(openssl/trixie)
FOR_HTTP=(curl/bookworm)

# compile_archive NAME COMPILER-ARGUMENT...
compile_archive() {
    "$CC" -O2 -c "${@:2}"
    "$AR" rcs "$ROOT/lib/lib$1.a" ./*.o
}

# with_cmake TARGET OPTION...
with_cmake() {
    cmake -S . -B out -Wno-dev -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$ARCH" -DCMAKE_FIND_ROOT_PATH="$ROOT" \
        -DCMAKE_FIND_ROOT_PATH_MODE_{LIBRARY,INCLUDE,PACKAGE}=ONLY -DCMAKE_PREFIX_PATH=/ -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_C_FLAGS_RELEASE="-O2 -DNDEBUG" -DCMAKE_AR="$(command -v "$AR")" -DBUILD_SHARED_LIBS=OFF "${@:2}"
    make -C out "$1"
}

# OpenSSL asks the processor what it can do before main, where a virtual machine makes every run of kern pay for it.
# It asks again when it is first used.
drop_constructors() {
    "$OBJCOPY" --remove-section=.init --remove-section='.init_array*' "$1"
}

build_yajl() {
    mkdir -p "$ROOT/include/yajl"
    cp src/api/*.h "$ROOT/include/yajl"
    compile_archive yajl src/yajl{,_alloc,_buf,_encode,_gen,_lex,_parser}.c
}

build_libstb() {
    mkdir -p "$ROOT/include/stb"
    cp stb_image.h stb_image_write.h "$ROOT/include/stb"
}

build_libmd() {
    cp include/sha1.h include/sha2.h "$ROOT/include"
    touch config.h
    compile_archive md -I. -include endian.h src/sha1.c src/sha2.c
}

build_libcap2() {
    make -C libcap libcap.a CC="$CC" AR="$AR" RANLIB="$AR s" BUILD_CC=gcc USE_GPERF=no
    cp libcap/libcap.a "$ROOT/lib"
    cp libcap/include/sys/capability.h "$ROOT/include/sys"
}

build_zlib() {
    cp zlib.h zconf.h "$ROOT/include"
    compile_archive z {adler32,crc32,deflate,inffast,inflate,inftrees,trees,zutil}.c
}

build_bzip2() {
    cp bzlib.h "$ROOT/include"
    compile_archive bz2 {blocksort,bzlib,compress,crctable,decompress,huffman,randtable}.c
}

build_libzstd() {
    cp lib/zstd.h lib/zstd_errors.h "$ROOT/include"
    compile_archive zstd -DZSTD_NO_TRACE -DXXH_NAMESPACE=ZSTD_ lib/common/*.c lib/decompress/*.[cS]
}

build_xz-utils() {
    with_cmake liblzma -DXZ_{NLS,DOC,CLMUL_CRC,ARM64_CRC32,MICROLZMA_ENCODER,MICROLZMA_DECODER}=OFF -DXZ_ENCODERS= \
        -DXZ_TOOL_{XZ,XZDEC,LZMADEC,LZMAINFO}=OFF -DXZ_THREADS=no -DBUILD_TESTING=OFF
    cp out/liblzma.a "$ROOT/lib"
    cp -r src/liblzma/api/lzma{,.h} "$ROOT/include"
}

build_libisal() {
    make -f Makefile.unx lib units="igzip crc" host_cpu="$ARCH" CC="$CC" AR="$AR" DEBUG= DEBUG_nasm=
    cp bin/isa-l.a "$ROOT/lib/libisal.a"
    mkdir -p "$ROOT/include/isa-l"
    cp include/*.h "$ROOT/include/isa-l"
}

build_libarchive() {
    # musl's iconv turns what it cannot convert into "*" and reports success, which would rename files.
    # liblzma has its decoders only, so the probes for its encoders would fail.
    with_cmake archive_static -DENABLE_{OPENSSL,LIBB2,LZ4,LIBXML2,EXPAT,PCREPOSIX,PCRE2POSIX,CNG,XATTR,ACL,WERROR}=OFF \
        -DENABLE_{ICONV,TAR,CPIO,CAT,UNZIP,TEST}=OFF -DLIBLZMA_HAS_{EASY_ENCODER,LZMA_PRESET}=1 -DWITHOUT_LZMA_API_STATIC=1
    # Without one of these, libarchive would look on PATH for a program to do the job.
    for feature in LIBZ LIBBZ2 LIBLZMA LIBZSTD; do grep "^#define HAVE_$feature 1" out/config.h; done
    cp out/libarchive/libarchive.a "$ROOT/lib"
    cp libarchive/archive{,_entry}.h "$ROOT/include"
}

build_openssl() {
    # It reads no configuration file, since a host's is written for the host's OpenSSL. -Os costs no speed: the ciphers
    # and hashes are assembly.
    ./Configure "linux-$ARCH" --openssldir=/etc/ssl CC="$CC" AR="$AR" RANLIB="$AR s" CFLAGS=-Os \
        no-{shared,pic,module,dso,engine,legacy,apps,docs,tests,makedepend,autoload-config,atexit,async,ui-console} \
        no-{ssl3,tls1,tls1_1,dtls,dgram,quic,comp,psk,srp,srtp,nextprotoneg,ssl-trace,tls-deprecated-ec,multiblock} \
        no-{cmp,cms,ct,ts,ocsp,http,rfc3779,filenames,secure-memory,thread-pool,integrity-only-ciphers} \
        no-{argon2,aria,bf,blake2,camellia,cast,cmac,des,dsa,ec2m,gost,idea,md4,mdc2,ocb,rc2,rc4,rmd160,scrypt} \
        no-{seed,siphash,siv,sm2,sm3,sm4,whirlpool,ml-dsa,slh-dsa}
    make build_libs
    drop_constructors libcrypto.a
    cp libssl.a libcrypto.a "$ROOT/lib"
    mkdir -p "$ROOT/include/openssl"
    cp include/openssl/*.h "$ROOT/include/openssl"
}

build_curl() {
    # kern finds the authorities itself, and hands them over.
    with_cmake libcurl -DHTTP_ONLY=ON -DCURL_CA_{BUNDLE,PATH}=none -DCURL_ZLIB=OFF -DCURL_USE_{LIBPSL,LIBSSH2}=OFF \
        -D{BUILD_CURL_EXE,BUILD_TESTING,USE_LIBIDN2,ENABLE_UNIX_SOCKETS,PICKY_COMPILER}=OFF -DHAVE_POLL_FINE=1 \
        -DCURL_DISABLE_{ALTSVC,COOKIES,DOH,GETOPTIONS,HSTS,MIME,NETRC,NTLM,OPENSSL_AUTO_LOAD_CONFIG}=ON
    cp out/lib/libcurl.a "$ROOT/lib"
    mkdir -p "$ROOT/include/curl"
    cp include/curl/*.h "$ROOT/include/curl"
}
