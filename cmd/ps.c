#include <stdio.h>
#include <sys/param.h>

#include "applets.h"
#include "base/clock.h"
#include "base/spelling.h"
#include "base/units.h"
#include "named/names.h"
#include "named/sign.h"

struct ps_options {
    bool json;
};

static const struct opt options[] = {
    OPT(struct ps_options, json, "json", 0, NULL, opt_flag, "print a line of JSON for each"),
    {0},
};

static void print_json(const struct listed *listed)
{
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_text(out, "name", listed->name);
    json_put_int(out, "pid", listed->pid);
    json_put_value(out, "image", json_get(listed->sign, "image"));
    json_put_value(out, "persist", json_get(listed->sign, "persist"));
    json_put_int(out, "age_s", listed->age / SECOND);
    json_put_int(out, "processes", listed->processes);
    json_put_int(out, "memory_bytes", listed->memory);
    json_put_value(out, "ports", json_get(listed->sign, "ports"));
    json_close_object(out);
    scoped_str line = json_end(out);
    fputs(line, stdout);
}

static char *age_text(int64_t age)
{
    long long seconds = age / SECOND;
    return seconds < 120        ? xasprintf("%llds", seconds)
           : seconds < 120 * 60 ? xasprintf("%lldm", seconds / 60)
                                : xasprintf("%lldh", seconds / 3600);
}

static void add_row(struct strv *cells, const struct listed *listed)
{
    struct buf ports = {0};
    buf_add(&ports, "", 0);
    json_each (port, json_get(listed->sign, "ports"))
        buf_printf(&ports, "%s%s->%lld", ports.len ? ", " : "", json_get_text(port, "host"),
                   (long long)json_get_count(port, "port"));
    strv_add(cells, listed->name ?: "-");
    strv_add_owned(cells, xasprintf("%d", listed->pid));
    strv_add_owned(cells, name_spell(json_get_text(listed->sign, "image") ?: "", true));
    strv_add_owned(cells, age_text(listed->age));
    strv_add_owned(cells, xasprintf("%lld", (long long)listed->processes));
    strv_add_owned(cells, xasprintf("%.1f MiB", (double)listed->memory / MIB));
    strv_add_owned(cells, ports.data);
}

static void print_table(const struct listing *all)
{
    enum {
        COLUMNS = 7
    };
    scoped_strv cells = {0};
    int widths[COLUMNS] = {0};
    strv_extend(&cells, (char *[]){"NAME", "PID", "IMAGE", "AGE", "PROCESSES", "MEMORY", "PORTS", NULL});
    each_item (listed, all)
        add_row(&cells, listed);
    for (size_t i = 0; i < cells.count; i++)
        widths[i % COLUMNS] = MAX(widths[i % COLUMNS], (int)strlen(cells.items[i]));
    for (size_t i = 0; i < cells.count; i++) {
        size_t column = i % COLUMNS;
        bool is_last = column == COLUMNS - 1 || !*cells.items[i + 1];
        printf("%-*s%s", is_last ? 0 : widths[column] + 2, cells.items[i], column == COLUMNS - 1 ? "\n" : "");
    }
}

static int ps_main(char **args)
{
    struct ps_options given = {0};
    scoped_strv operands = opt_parse_mixed(&ps_applet, args, &given, NULL);
    if (operands.count)
        usage_error("it takes no name; for the processes of one, use: kern enter %s ps", operands.items[0]);
    names_sweep();
    __attribute__((cleanup(listing_free))) struct listing all = signs_find();
    for (size_t i = 0; given.json && i < all.count; i++)
        print_json(&all.items[i]);
    if (!given.json)
        print_table(&all);
    return fflush(stdout) != 0 || ferror(stdout) ? fail("write to stdout: %m") : 0;
}

const struct applet ps_applet = {
    .name = "kern-ps",
    .operands = "",
    .summary = "List your sandboxes and runs, with their processes, memory and ports.",
    .groups = (const struct opt_group[]){{"Options", options, 0}, {0}},
    .main = ps_main,
};
