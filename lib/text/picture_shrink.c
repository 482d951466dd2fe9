#include "text/picture_shrink.h"

#include <limits.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/spawn.h"
#include "text/picture_codec.h"

enum {
    QUALITY = 85,
    CPU_SECONDS = 10,
    RGB = 3,
    RGBA = 4
};

#ifdef __aarch64__
#define OWN_ARCH AUDIT_ARCH_AARCH64
#else
#define OWN_ARCH AUDIT_ARCH_X86_64
#endif
#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)

static bool confine(void)
{
    static const struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, OWN_ARCH, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(write),
        ALLOW(exit_group),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(mremap),
        ALLOW(munmap),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM)};
    struct sock_fprog program = {COUNT(code), (struct sock_filter *)code};
    return setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_SECONDS, CPU_SECONDS}) == 0 &&
           setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

struct pixels {
    unsigned char *data;
    int width, height;
};

/* The mean of the RGBA pixels from `left` and `top` up to `right` and `bottom`, as they look on white. */
static void blend(const struct pixels *from, int left, int top, int right, int bottom,
                  unsigned char into[RGB])
{
    uint64_t sums[RGB] = {0};
    for (int y = top; y < bottom; y++)
        for (int x = left; x < right; x++) {
            const unsigned char *pixel = from->data + ((size_t)y * (size_t)from->width + (size_t)x) * RGBA;
            for (int i = 0; i < RGB; i++)
                sums[i] += pixel[i] * pixel[RGB] + 255U * (255U - pixel[RGB]);
        }
    for (int i = 0; i < RGB; i++)
        into[i] =
            (unsigned char)(sums[i] / MAX(1, 255 * (uint64_t)(right - left) * (uint64_t)(bottom - top)));
}

static int scale(int value, int to, int from)
{
    return (int)((int64_t)value * to / from);
}

static void add_bytes(void *into, void *data, int len)
{
    buf_add(into, data, (size_t)len);
}

static struct buf encode(const struct pixels *from, int side)
{
    struct buf jpeg = {0};
    int longer = MAX(from->width, from->height);
    int width = MAX(1, scale(from->width, side, longer)), height = MAX(1, scale(from->height, side, longer));
    unsigned char *data = xcalloc((size_t)width * (size_t)height, RGB), *next = data;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++, next += RGB)
            blend(from, scale(x, from->width, width), scale(y, from->height, height),
                  scale(x + 1, from->width, width), scale(y + 1, from->height, height), next);
    stbi_write_jpg_to_func(add_bytes, &jpeg, width, height, RGB, data, QUALITY);
    free(data);
    return jpeg;
}

/* The length of a JPEG's Exif segment, which says which way is up, or 0. */
static size_t find_exif(const struct buf *bytes, const char **exif)
{
    const unsigned char *data = (const unsigned char *)bytes->data;
    for (size_t at = 2, len; at + 10 <= bytes->len && data[at] == 0xff && (data[at + 1] & 0xf0) == 0xe0;
         at += len) {
        len = 2 + ((size_t)data[at + 2] << 8 | data[at + 3]);
        *exif = bytes->data + at;
        if (data[at + 1] == 0xe1 && memcmp(*exif + 4, "Exif", 4) == 0)
            return at + len <= bytes->len ? len : 0;
    }
    return 0;
}

static bool write_smaller(const struct buf *bytes, size_t most_bytes, int most_side)
{
    struct pixels whole;
    const char *exif = "";
    size_t exif_len = find_exif(bytes, &exif);
    exif_len = exif_len < most_bytes / 2 ? exif_len : 0;
    whole.data = stbi_load_from_memory((const unsigned char *)bytes->data, (int)MIN(bytes->len, INT_MAX),
                                       &whole.width, &whole.height, NULL, RGBA);
    for (int side = whole.data ? MIN(MAX(whole.width, whole.height), most_side) : 0; side;
         side = side * 3 / 4) {
        scoped_buf jpeg = encode(&whole, side);
        if (jpeg.len > 2 && jpeg.len + exif_len <= most_bytes)
            return write_all(STDOUT_FILENO, jpeg.data, 2) == 0 &&
                   write_all(STDOUT_FILENO, exif, exif_len) == 0 &&
                   write_all(STDOUT_FILENO, jpeg.data + 2, jpeg.len - 2) == 0;
    }
    return false;
}

bool picture_shrink(struct buf *bytes, size_t most_bytes, int most_side)
{
    int ends[2], status = -1;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    pid_t child = spawn(&(struct spawn){.stdio = {SPAWN_NULL, ends[1], SPAWN_NULL}});
    if (child == 0)
        syscall(SYS_exit_group, !(confine() && write_smaller(bytes, most_bytes, most_side)));
    close(ends[1]);
    scoped_buf smaller = {0};
    bool is_read = read_all(ends[0], &smaller, most_bytes) == 0;
    close(ends[0]);
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || status || !is_read)
        return false;
    buf_free(bytes);
    *bytes = buf_take(&smaller);
    return true;
}
