#include "image/credentials.h"

#include <sys/mman.h>

#include "base/fd.h"
#include "check.h"

/* Every file here has a match, so no other is read. */
static void check_in(const char *text, const char *registry, const char *basic)
{
    scoped_fd file = memfd_create("auth", MFD_CLOEXEC);
    CHECK(write_all(file, text, strlen(text)) == 0);
    setenv("REGISTRY_AUTH_FILE", fd_link(file).path, 1);
    struct credentials found = credentials_find(registry, "library/python");
    unsetenv("REGISTRY_AUTH_FILE");
    CHECK_TEXT(found.basic, basic);
    credentials_free(&found);
}

static void check_found(const char *key, const char *registry, const char *basic)
{
    scoped_str text =
        xasprintf("{\"auths\":{\"%s\":{\"auth\":\"mine\"},\"r.example\":{\"auth\":\"else\"}}}", key);
    check_in(text, registry, basic);
}

TEST(docker_hub_has_several_keys_in_an_auth_file)
{
    check_found("https://index.docker.io/v1/", "docker.io", "Basic mine");
    check_found("registry-1.docker.io", "docker.io", "Basic mine");
    check_found("docker.io/library", "docker.io", "Basic mine");
    check_found("https://index.docker.io/v1/", "r.example", "Basic else");
}

TEST(a_byte_order_mark_crlf_and_blank_lines_change_nothing_in_an_auth_file)
{
    check_in(
        "\xef\xbb\xbf\r\n{\"auths\":\r\n\r\n{\"r.example\":{\"username\":\"u\",\"password\":\"p\"}}}\r\n\r\n",
        "r.example", "Basic dTpw");
}
