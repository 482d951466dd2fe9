/* Each process of a run maps its pages afresh, sixteen at a fault. So musl and what a run needs of kern lie together.
 * Behind them lie the rest of kern, and the libraries that only images need, which are most of the file. */
SECTIONS {
    .sandboxes : {
        */lib/cell/*(.text* .rodata*) */lib/protocol/*(.text* .rodata*) */lib/sandbox/*(.text* .rodata*)
        */lib/draft/*(.text* .rodata*) */lib/mcp/*(.text* .rodata*) */lib/text/*(.text* .rodata*)
        */lib/workspace/*(.text* .rodata*) */lib/warm/*(.text* .rodata*) */lib/runner/*(.text* .rodata*) */lib/doctor/*(.text* .rodata*)
    }
    .images : {
        *libcurl.a:(.text* .rodata*) *libssl.a:(.text* .rodata*) *libcrypto.a:(.text* .rodata*)
        *libarchive.a:(.text* .rodata*) *libisal.a:(.text* .rodata*) *libzstd.a:(.text* .rodata*)
        *liblzma.a:(.text* .rodata*) *libbz2.a:(.text* .rodata*) *libz.a:(.text* .rodata*)
    }
} INSERT AFTER .rodata;

SECTIONS {
    .images.data : { *libcurl.a:(.data*) *libssl.a:(.data*) *libcrypto.a:(.data*) *libarchive.a:(.data*) *libisal.a:(.data*) }
} INSERT BEFORE .data;
