/* The small formats: volumes, accounts, mountinfo and shell words. */
#include "base/accounts.h"
#include "base/chain.h"
#include "base/mountinfo.h"
#include "check.h"
#include "spec/volume.h"

static void check_volume(opt_parser *parse, const char *text, const char *expected)
{
    struct volumes volumes = {0};
    scoped_str described = NULL;
    if (parse(text, &volumes) == 0) {
        struct volume *volume = volumes.items;
        described = xasprintf("%s|%s|%d|%lld", volume->source ? volume->source : "-", volume->target,
                              volume->read_only, (long long)volume->size);
        free(volume->source);
        free(volume->target);
    }
    free(volumes.items);
    CHECK_TEXT(described, expected);
}

TEST(volumes_mounts_and_tmpfs_parse)
{
    check_volume(opt_volume, ".:/src/", ".|/src|0|0");
    check_volume(opt_volume, "/a:/b/./c:z,ro", "/a|/b/c|1|0");
    check_volume(opt_volume, "/a:b:/c", NULL);
    check_volume(opt_volume, ":/c", NULL);
    check_volume(opt_mount, "src=/a:b,dst=/c,readonly=false", "/a:b|/c|0|0");
    check_volume(opt_mount, "type=bind,\"source=/a,\"\"b\",target=/c,ro", "/a,\"b|/c|1|0");
    check_volume(opt_mount, "type=tmpfs,target=/c,tmpfs-size=1k", "-|/c|0|1024");
    check_volume(opt_mount, "type=volume,source=a,target=/c", NULL);
    check_volume(opt_mount, "source=/a", NULL);
    check_volume(opt_mount, "\"source", NULL);
    check_volume(opt_tmpfs, "/dev/shm:rw,size=2m", "-|/dev/shm|0|2097152");
    check_volume(opt_tmpfs, "/t:size=0", NULL);
    check_volume(opt_tmpfs, "/t:noexec", NULL);
}

TEST(accounts_are_found_by_name_and_id)
{
    const char *passwd = "\nbroken\nhuge:x:99999999999:0\napp:x:12:34:An App:/home/app:/bin/sh\nlast:x:7";
    scoped_account by_name = {0};
    scoped_account by_id = {0};
    CHECK(account_find(passwd, "app", -1, &by_name) && by_name.id == 12 && by_name.group == 34);
    CHECK_TEXT(by_name.home, "/home/app");
    CHECK(!account_find(passwd, "huge", -1, &by_id) && !account_find(passwd, NULL, 0, &by_id) &&
          !account_find(NULL, "app", -1, &by_id));
    CHECK(account_find(passwd, NULL, 7, &by_id));
    CHECK_TEXT(by_id.name, "last");
}

TEST(mountinfo_is_unescaped)
{
    char table[] = "36 27 0:32 /r /a\\040b rw shared:1 master:2 - cgroup none rw,cpu,cpuacct\n",
         *cursor = table;
    struct mount_line line = {0};
    CHECK(mountinfo_next(&cursor, &line));
    CHECK_TEXT(line.point, "/a b");
    CHECK_TEXT(line.type, "cgroup");
    CHECK(list_has_word(line.options, "cpu") && !list_has_word(line.options, "cpua"));
    CHECK(!mountinfo_next(&cursor, &line));
}

TEST(shell_words_are_quoted_when_they_must_be)
{
    scoped_buf text = {0};
    shell_quote(&text, "/a:b=c");
    shell_quote(&text, "");
    shell_quote(&text, "it's ~");
    CHECK_TEXT(text.data, "/a:b=c'''it'\\''s ~'");
}
