#include <sys/mman.h>

#include "base/chain.h"
#include "base/fd.h"
#include "base/json.h"
#include "base/units.h"
#include "doctor/checks.h"
#include "image/helper_box.h"

/* The last event of a kern-cell that is asked for one cell, or NULL. */
static struct json *try_cell(const char *image, const char *isolation)
{
    static const char request[] = "{\"code\":\"\"}\n";
    scoped_fd input = memfd_create("request", MFD_CLOEXEC);
    scoped_fd output = memfd_create("events", MFD_CLOEXEC);
    if (input < 0 || output < 0 || pwrite(input, request, strlen(request), 0) < 0)
        return NULL;
    pid_t cell = helper_fork((struct spawn){.stdio = {input, output, SPAWN_NULL}});
    if (cell == 0)
        hand_over((char *[]){"kern-cell", "--pull", "never", "--no-pyc-cache", "--isolation",
                             (char *)isolation, "--", (char *)image, NULL});
    scoped_buf events = {0};
    if (cell < 0 || helper_wait(cell) != 0 || lseek(output, 0, SEEK_SET) < 0 ||
        read_all(output, &events, MIB) < 0 || events.len < 2)
        return NULL;
    const char *last = memrchr(events.data, '\n', events.len - 1) ?: events.data;
    return json_parse(last, strlen(last));
}

void check_forking(struct finding *finding, const char *image, const char *isolation)
{
    scoped_json verdict = try_cell(image, isolation);
    const char *fault = json_get_text(json_get(verdict, "fault"), "message");
    if (str_is(json_get_text(verdict, "started"), "forked"))
        finding_set(finding, HEALTH_OK, "a Python call on %s was forked from a warm interpreter", image);
    else if (fault || !json_get_text(verdict, "why_slow"))
        finding_set(finding, HEALTH_UNTRIED, "no Python call ran on %s%s%s", image, fault ? ": " : "",
                    fault ?: "");
    else
        finding_set(finding, HEALTH_WEAK, "each Python call on %s starts its own interpreter: %s", image,
                    json_get_text(verdict, "why_slow"));
}
