/* "kern APPLET …", or "kern-APPLET …" through a symlink. */
#include <stdio.h>

#include "applets.h"
#include "base/chain.h"
#include "base/complete.h"
#include "base/fd.h"
#include "base/host_policy.h"
#include "base/path.h"
#include "image/catalog.h"
#include "landlock/domain.h"

const struct applet *const applets[] = {&run_applet,    &start_applet, &enter_applet,    &ps_applet,
                                        &stop_applet,   &cell_applet,  &mcp_applet,      &doctor_applet,
                                        &image_applet,  &files_applet, &draft_applet,    &pull_applet,
                                        &unpack_applet, &setup_applet, &verdict_applet,  &egress_applet,
                                        &cgroup_applet, &ns_applet,    &landlock_applet, &seccomp_applet,
                                        &exec_applet,   NULL};

static int help(void)
{
    printf("usage: kern APPLET [ARGS...]\n\n"
           "Runs code that nobody has read in a fresh box, and says who stopped it:\n"
           "  kern run host python3 -c 'print(1)'\n\nApplets:\n");
    for (const struct applet *const *applet = applets; *applet; applet++)
        printf("  %-9s %s\n", str_after((*applet)->name, "kern-"), (*applet)->summary);
    printf("\nSee also: kern APPLET --help, kern --version, man kern\n");
    return 0;
}

/* As they are typed. A store that cannot be read offers none. */
static void add_stored_images(struct strv *names)
{
    scoped_store store = {0};
    scoped_catalog catalog = {0};
    if (store_open(&store) < 0 || catalog_read(&store, &catalog) < 0)
        return;
    for (size_t i = 0; i < catalog.name_count; i++) {
        const char *name = catalog.names[i].record.name;
        const char *familiar = name ? str_after(name, "docker.io/library/") : NULL;
        if (name)
            strv_add(names, familiar ? familiar : name);
    }
}

/* Otherwise the first file that kern opens would become the program's stdin or stdout. */
static void fill_closed_streams(void)
{
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            exit(1);
}

int main(int argc, char **argv)
{
    fill_closed_streams();
    if (argc < 1)
        return 2;
    host_prefer_installed(argv);
    char **args = chain_adopt_args(argc, argv);
    const struct applet *applet = applet_find(path_base(args[0]));
    if (applet)
        applet_run(applet, args + 1);
    if (str_is(args[0], INIT_NAME))
        domain_adopt(args + 1);
    const char *word = args[1];
    if (!word || str_in(word, (const char *[]){"--help", "-h", "help", NULL}))
        return help() + (word ? 0 : 2);
    if (str_is(word, "--version") || str_is(word, "version"))
        return puts("kern " KERN_VERSION) < 0;
    if (str_is(word, "--complete")) {
        complete(args + 2, add_stored_images);
        return 0;
    }
    scoped_str name = xasprintf("kern-%s", word);
    if ((applet = applet_find(name)))
        applet_run(applet, args + 2);
    say("unknown applet '%s'; see kern --help", word);
    return 2;
}
