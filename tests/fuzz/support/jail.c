/* While an input runs, "/" is a small tmpfs, so that a path that does get out finds only the bait. */
#include <sched.h>
#include <sys/syscall.h>

#include "../fuzz.h"
#include "base/fd.h"
#include "base/id_map.h"
#include "base/path.h"
#include "base/units.h"
#include "rootfs/mount.h"

#define ROOT "/out/root"

static const char *const bait[] = {"/", "/out", "/out/dir", "/out/dir/file", "/file"};
static struct stat before[COUNT(bait)];
static int host = -1, jail = -1;

/* The working directory stays outside, as the fuzzer keeps its findings there. */
static void change_root(int dir)
{
    scoped_fd cwd = open(".", O_PATH | O_CLOEXEC);
    REQUIRE(fchdir(dir) == 0 && chroot(".") == 0 && fchdir(cwd) == 0);
}

/* The sanitizer's reports need the symbolizer. */
void __asan_on_error(void)
{
    if (host >= 0)
        change_root(host);
}

/* The code under test needs /proc/self/fd, which leads back out. So all of the host but the working directory
 * is read-only here. */
static void freeze_host(void)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    scoped_fd work = mount_clone(AT_FDCWD, ".", 0);
    REQUIRE(syscall(SYS_mount_setattr, AT_FDCWD, "/", AT_RECURSIVE, &read_only, sizeof read_only) == 0);
    REQUIRE(mount_attach(work, AT_FDCWD, ".") == 0 && fchdir(work) == 0);
}

/* Before the fuzzer starts its threads. */
__attribute__((constructor)) static void build_jail(void)
{
    scoped_fd proc = open("/proc", O_PATH | O_CLOEXEC);
    REQUIRE(enter_user_namespace(proc, (struct ids){0, 0}) == 0 && unshare(CLONE_NEWNS) == 0);
    freeze_host();
    host = open("/", O_PATH | O_CLOEXEC);
    jail = mount_new_tmpfs("755", 64 * MIB);
    REQUIRE((mkdir("jail", 0755) == 0 || errno == EEXIST) && mount_attach(jail, AT_FDCWD, "jail") == 0);
    REQUIRE(mkdirat(jail, "proc", 0755) == 0 && mount_bind(AT_FDCWD, "/proc", jail, "proc", 0) == 0);
    scoped_fd dir = make_dirs(jail, "out/dir", 0755);
    REQUIRE(create_file(dir, "file", 0644, "bait", 4) == 0 &&
            create_file(jail, "file", 0644, "bait", 4) == 0);
}

int jail_enter(void)
{
    change_root(jail);
    REQUIRE(mkdir(ROOT, 0755) == 0);
    for (size_t i = 0; i < COUNT(bait); i++)
        REQUIRE(utimensat(AT_FDCWD, bait[i], (struct timespec[]){{1, 0}, {1, 0}}, 0) == 0 &&
                lstat(bait[i], &before[i]) == 0);
    return open(ROOT, O_PATH | O_CLOEXEC);
}

static void require_bait_untouched(size_t i)
{
    struct stat now;
    REQUIRE(lstat(bait[i], &now) == 0 && same_file(&now, &before[i]));
    REQUIRE(now.st_mtime == 1 && now.st_mode == before[i].st_mode && now.st_nlink == before[i].st_nlink);
}

void jail_leave(int root)
{
    close(root);
    for (size_t i = 0; i < COUNT(bait); i++)
        require_bait_untouched(i);
    REQUIRE(remove_tree(AT_FDCWD, ROOT) == 0);
    for (size_t i = 0; i < COUNT(bait); i++)
        if (!str_is(bait[i], "/out"))
            require_bait_untouched(i);
    change_root(host);
}

int64_t jail_inspect(int root)
{
    int64_t count = 0;
    scoped_dir listing = dir_open(root, ".");
    REQUIRE(listing);
    for (struct dirent *entry; (entry = dir_next(listing)); count++) {
        struct stat info;
        scoped_fd fd = openat(root, entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        REQUIRE(fstat(fd, &info) == 0);
        REQUIRE(!(info.st_mode & (S_ISUID | S_ISGID)) && !S_ISCHR(info.st_mode) && !S_ISBLK(info.st_mode));
        count += S_ISDIR(info.st_mode) ? jail_inspect(fd) : 0;
    }
    return count;
}
