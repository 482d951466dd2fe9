/* What a tool's description says of the sandbox behind it. */
#include "base/units.h"
#include "text/model_excerpt.h"
#include "text/model_text.h"

enum {
    LISTED = 12
};

/* A set-up command says what is installed, but a word of it may carry a password or token. */
static char *without_secrets(const char *command)
{
    scoped_buf shown = {0};
    scoped_str words = xstrdup(command);
    buf_add(&shown, "", 0);
    bool is_value = false;
    for (char *rest = words, *word; (word = strsep(&rest, " \t\n"));) {
        bool names_one = strcasestr(word, "token") || strcasestr(word, "passw") || strcasestr(word, "auth") ||
                         strcasestr(word, "secret") || strcasestr(word, "key") || strcasestr(word, "bearer");
        size_t name = strcspn(word, "=<>~!");
        bool assigns = word[name] == '=' && word[name + 1] != '=';
        if (*word)
            buf_printf(&shown, "%s%s", shown.len ? " " : "",
                       is_value || assigns || strstr(word, "://") ? "…" : word);
        is_value = *word ? names_one && !assigns : is_value;
    }
    return model_phrase(shown.data, 300);
}

static void describe_image(const struct sandbox_facts *facts, struct buf *text)
{
    scoped_str image = model_phrase(facts->image, 200);
    if (str_is(image, "host"))
        buf_printf(text,
                   "The sandbox is a Linux container from the image host: the programs and libraries of the "
                   "user's machine, without the home folder.");
    else
        buf_printf(text, "The sandbox is a Linux container from the image %s.", image);
    if (facts->setup) {
        scoped_str setup = without_secrets(facts->setup);
        buf_printf(text, " It was set up with `%s`.", setup);
    }
}

static void describe_state(const struct sandbox_facts *facts, struct buf *text)
{
    buf_printf(text, " Code starts in /workspace, whose files last from call to call. %s",
               facts->kernel ? "So do Python's variables and imports."
                             : "Nothing else does: every call has new variables, processes and /tmp.");
    size_t listed = 0;
    for (size_t i = 0; facts->volumes && i < facts->volumes->count && listed < LISTED; i++) {
        const struct volume *volume = &facts->volumes->items[i];
        scoped_str target = model_phrase(volume->target, 100);
        buf_printf(text, "%s%s (%s)", listed++ ? ", " : " Also mounted: ", target,
                   !volume->source     ? "scratch space"
                   : volume->read_only ? "read-only"
                                       : "writable and kept");
    }
    buf_printf(text, "%s %s", listed ? "." : "",
               facts->writable ? "Changes anywhere else are thrown away."
                               : "Apart from /tmp, the rest is read-only.");
}

static void describe_limits(const struct sandbox_facts *facts, struct buf *text)
{
    const int64_t *limit = facts->limit;
    buf_printf(text, " Limits: %s a call", duration_label(facts->timeout).text);
    if (limit[CAP_MEMORY])
        buf_printf(text, ", %s of memory", size_label(limit[CAP_MEMORY]).text);
    if (limit[CAP_CPU])
        buf_printf(text, ", %g CPU cores", (double)limit[CAP_CPU] / 1000);
    if (limit[CAP_PIDS])
        buf_printf(text, ", %lld processes and threads", (long long)limit[CAP_PIDS]);
    if (limit[CAP_DISK])
        buf_printf(text, ", %s of new files", size_label(limit[CAP_DISK]).text);
    buf_printf(text, ".");
}

static void describe_network(const struct sandbox_facts *facts, struct buf *text)
{
    const struct strv *hosts = &facts->egress;
    if (facts->host_network) {
        buf_printf(text, " The network is open, and what pip installs is kept for later calls.");
    } else if (!hosts->count) {
        buf_printf(text, " There is no network, so nothing can be downloaded or installed.");
    } else {
        buf_printf(text,
                   " The network is an HTTP proxy that reaches only these hosts and their subdomains: ");
        for (size_t i = 0; i < hosts->count && i < LISTED; i++)
            buf_printf(text, "%s%s", i ? ", " : "", hosts->items[i]);
        if (hosts->count > LISTED)
            buf_printf(text, " and %zu more", hosts->count - LISTED);
        buf_printf(text, ". If they include a package index, what pip installs is kept for later calls.");
    }
}

char *model_describe(const struct sandbox_facts *facts)
{
    struct buf text = {0};
    describe_image(facts, &text);
    describe_state(facts, &text);
    describe_limits(facts, &text);
    describe_network(facts, &text);
    return text.data;
}
