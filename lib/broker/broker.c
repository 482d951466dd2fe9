#include "broker/broker.h"

#include <sys/ioctl.h>

#include "base/session_root.h"
#include "broker/caller.h"

void broker_take_report(struct broker *broker, struct report *report)
{
    int *fd = &report->fds[0];
    if (report->kind == REPORT_PROXY && broker->proxy < 0) {
        broker->proxy = fd_take(fd);
        broker->loopback = xstrdup(report->text);
        return;
    }
    char *path = report->kind == REPORT_PROXY ? NULL : fd_path(*fd);
    if (path)
        strv_add_owned(&broker->writable, path);
    if (report->kind == REPORT_LANDLOCK && broker->temporary < 0) {
        broker->is_landlock = true;
        broker->shares_network = report->shares_network;
        broker->temporary = fd_take(fd);
    }
}

static void reply(int listener, const struct seccomp_notif *call, long result)
{
    struct seccomp_notif_resp answer = {.id = call->id};
    if (result == LET_THROUGH)
        answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        answer.error = (int)result;
    else
        answer.val = result;
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

bool broker_answer(const struct broker *broker, pid_t init, int listener, const struct seccomp_notif *call)
{
    static long (*const desks[])(struct caller *) = {answer_on_attributes, answer_on_private_files,
                                                     answer_on_processes, answer_on_sockets};
    struct caller caller = {broker, init, listener, call, call->data.nr, call->data.args, .process = -1};
    long result = NOT_MINE;
    for (size_t i = 0; i < (broker->is_landlock ? COUNT(desks) : 1) && result == NOT_MINE; i++)
        result = desks[i](&caller);
    fd_drop(&caller.process);
    if (result != NOT_MINE)
        reply(listener, call, result);
    return result != NOT_MINE;
}

void broker_let_through(int listener, const struct seccomp_notif *call)
{
    reply(listener, call, LET_THROUGH);
}

void broker_refuse(int listener, const struct seccomp_notif *call)
{
    reply(listener, call, -EPERM);
}

bool broker_has_leftovers(const struct broker *broker)
{
    struct stat info;
    return broker->temporary >= 0 && fstat(broker->temporary, &info) == 0 && info.st_nlink;
}

void broker_free(struct broker *broker)
{
    if (broker_has_leftovers(broker))
        session_root_remove(broker->temporary);
    fd_drop(&broker->temporary);
    fd_drop(&broker->proxy);
    strv_free(&broker->writable);
    free(str_take(&broker->loopback));
}
