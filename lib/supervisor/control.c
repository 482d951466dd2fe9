#include "supervisor/control.h"

#include <signal.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/cores.h"
#include "base/units.h"
#include "supervisor/evidence.h"

/* How long an interrupted request has to stop, unless kern-cell says otherwise. The interrupt is repeated
 * halfway, as the first may have come before the program had taken up the request. */
#define SOFT_GRACE SECOND
#define INTERRUPTS 2
/* In less, a request cannot move the figures that only a walk through /proc gives. */
#define BRIEF (2 * MS)
/* For the stages to report a program that was killed at its own wish. */
#define WIND_DOWN (5 * SECOND)
#define OWNER_PATIENCE (50 * MS)

/* PID 1, the program, then the rest; or nothing while the box is being built. */
static struct procs survey(struct run *run)
{
    struct procs box = run->box_pid ? procs_of(run_family(run)) : (struct procs){0};
    /* A call's program may have ended, and left others. */
    if (box.count > 1 && run->call.lasting && box.items[1].pid != run->call.family.program)
        box.count = 1;
    if (box.count > 1) {
        run->control.program = box.items[1].pid;
        run->control.cpu_of_others = MAX(0, procs_cpu(&box) - proc_own_cpu(box.items[1].pid));
    }
    return box;
}

static int64_t cpu_so_far(const struct control *control)
{
    return control->program ? proc_own_cpu(control->program) + control->cpu_of_others : 0;
}

void control_prepare(struct run *run)
{
    struct control *control = &run->control;
    const struct call *call = &run->call;
    /* kern-cell would wait for ever. */
    if (control->is_from_cell && dprintf(control->answers, "{\"ready\":%d,\"pid\":%d}\n",
                                         call->family.program ?: run->box_pid, call->pid_in_box) < 0) {
        verdict_blame(run->verdict, FAULT_STARTUP_FAILED, 0, NULL,
                      "kern-cell could not be told of the box: %m");
        run->stopping = true;
    }
    if (call->lasting) {
        control->program = call->family.program;
        return;
    }
    /* Until its exec, the program is alone with PID 1. */
    control->program = run->box_pid ? proc_first_child(run->box_pid) : 0;
    control->cpu_of_others = control->program ? proc_own_cpu(run->box_pid) : 0;
}

static int start(struct run *run, char *words)
{
    struct control *control = &run->control;
    const char *span = strsep(&words, " "), *stamp = strsep(&words, " "), *cpu = strsep(&words, " ");
    int64_t wall = clock_read(CLOCK_REALTIME), since = wall, timeout;
    run->cpu_timeout = run->usual_cpu_timeout;
    if (parse_duration(span, &timeout) < 0 || (stamp && parse_count(stamp, INT64_MAX, &since) < 0) ||
        (cpu && parse_duration(cpu, &run->cpu_timeout) < 0))
        return -1;
    /* This process may have been slow to hear of it. The bound is for a clock that was set meanwhile. */
    run_set_deadline(run, now() - MAX(0, MIN(wall - since, SECOND)), timeout);
    if (run->watchdog.is_resting) {
        run->watchdog.is_resting = false;
        watchdog_arm(&run->watchdog);
    }
    diskwatch_begin(&run->disk, now() - run->started);
    /* What the box used while it waited is not this request's; what it may have used since is. */
    control->cpu_before = MAX(control->cpu_before, cpu_so_far(control) - (now() - run->started));
    control->offspring.began = clock_read(CLOCK_BOOTTIME) - (now() - run->started);
    control->waiting = false;
    control->question = NOT_ASKED;
    return 0;
}

bool control_ask_owner(struct run *run)
{
    struct control *control = &run->control;
    if (!control->is_from_cell || control->question == CONFIRMED || run->verdict->fault)
        return false;
    if (control->question == ASKED) {
        control->paused = procs_pause(run_family(run));
        run->deadline = NEVER;
        return true;
    }
    control->question = ASKED;
    control->missed_deadline = run->deadline;
    run->deadline = now() + OWNER_PATIENCE;
    return dprintf(control->answers, "{\"due\":true}\n") > 0;
}

static void withdraw_question(struct run *run)
{
    if (run->control.question == ASKED && !run->verdict->fault) {
        run->control.question = NOT_ASKED;
        run->deadline = run->control.missed_deadline;
    }
}

/* Unlike an excuse, this has no bound: the request has waited for its own client. */
static void extend(struct run *run, int64_t span)
{
    withdraw_question(run);
    if (run->deadline != NEVER && !run->verdict->fault)
        run->deadline += span;
}

static void set_grace(struct run *run, int64_t span)
{
    run->control.grace = span;
    if (run->control.interrupts)
        run->deadline = MIN(run->deadline, now() + span / INTERRUPTS);
}

/* An excuse may have overtaken the question that this answers. */
static void expire(struct run *run)
{
    if (run->control.question != ASKED || run->verdict->fault)
        return;
    run->control.question = CONFIRMED;
    run->deadline = now();
}

bool control_interrupt(struct run *run)
{
    struct control *control = &run->control;
    if (!control->soft || control->interrupts++ == INTERRUPTS)
        return false;
    scoped_procs box = survey(run);
    /* Not through PID 1: sent from here, it cannot still be on its way when the next request starts. */
    if (box.count > 1) {
        kill(control->program, SIGINT);
        offspring_signal(&control->offspring, run_family(run), control->program, SIGINT);
    }
    run->deadline = now() + (control->grace ?: SOFT_GRACE) / INTERRUPTS;
    return box.count > 1;
}

/* A child can pass the cap and end between two samples. Only the program can ask the kernel for that peak,
 * and its word counts as far as the page faults of this request's children bear it out. Linux keeps one peak
 * for all of a program's children, so only a child that is the largest so far shows in it. */
static void add_children(struct control *control, struct process_usage *usage, int64_t faults, int64_t peak)
{
    if (peak > MAX(control->child_peak, usage->largest_resident)) {
        usage->largest_resident = peak;
        usage->page_faults = faults - control->child_faults;
    }
    control->child_faults = faults;
    control->child_peak = peak;
}

/* Looks for what the run's end would have shown. Returns whether the box can go on. */
static bool take_stock(struct run *run, int64_t child_peak)
{
    struct control *control = &run->control;
    struct process_usage usage = {0};
    bool has_peak = run->cgroup.driver || run->watchdog.peak;
    if (now() - run->started >= BRIEF || !control->program || !has_peak) {
        scoped_procs box = survey(run);
        run->watchdog.most_tasks = MAX(run->watchdog.most_tasks, procs_tasks(&box));
        if (box.count > 1)
            add_children(control, &usage, proc_usage(control->program, &usage), child_peak);
    }
    if (!control->program)
        return false;
    evidence_so_far(run, &usage);
    return !run->stopping;
}

static void answer(struct run *run, struct verdict verdict, int64_t cpu)
{
    scoped_strv notes = {0};
    strv_extend(&notes, verdict.notes.items);
    verdict.notes = notes;
    verdict.duration = now() - run->started;
    verdict.cpu = MAX(0, cpu - run->control.cpu_before);
    evidence_add_figures(run, &verdict);
    notes = verdict.notes;
    scoped_str line = verdict_json(&verdict);
    write_all(run->control.answers, line, strlen(line));
}

static void stop(struct run *run, int64_t child_peak)
{
    struct verdict *verdict = run->verdict;
    bool interrupted = run->control.interrupts;
    /* Any other fault is the end of the box, and its last verdict is the answer. */
    if ((verdict->fault && !interrupted) || !take_stock(run, child_peak)) {
        run->stopping = true;
        return;
    }
    int64_t cpu = cpu_so_far(&run->control);
    evidence_from_cpu_time(run, cpu);
    struct verdict passing = *verdict;
    passing.running = true;
    if (verdict->fault)
        offspring_kill(&run->control.offspring, run_family(run), run->control.program);
    if (interrupted) {
        passing.signal = SIGINT;
        passing.exit_code = verdict->fault == FAULT_KILLED ? 128 + SIGINT : verdict->exit_code;
    }
    offspring_note(&run->control.offspring, run_family(run));
    answer(run, passing, cpu);
    run->control.cpu_before = cpu;
    verdict_clear(verdict);
    run->forks_refused_before = run->counted.forks_refused;
    run->watchdog.most_tasks = 0;
    run->control.interrupts = 0;
    run->control.question = NOT_ASKED;
    run->deadline = run->queue.due = run->cpu_due = NEVER;
}

/* The kernel takes a millisecond and more to tear a process down. If the program is alone in the box and has
 * been sent SIGKILL, nothing there can run again, and the verdict need not wait. */
static void finish(struct run *run, int code)
{
    struct control *control = &run->control;
    if (run->verdict->fault || !take_stock(run, 0) || evidence_from_cpu_time(run, cpu_so_far(control))) {
        run->stopping = true;
        return;
    }
    int64_t cpu = cpu_so_far(control);
    control->claimed_exit = code;
    control->question = CONFIRMED;
    run->deadline = now() + WIND_DOWN;
    queue_behind_self(control->program);
    kill(control->program, SIGKILL);
    /* The peak of a child that has ended is known only once the program itself is reaped. */
    if (control->child_faults && caps_watched(&run->verdict->caps, CAP_MEMORY))
        return;
    /* In this order, as a dying program hands its children to PID 1. Its threads hand them to each other,
     * where the walk could miss one. What a call leaves may run on. */
    scoped_procs family = run->call.lasting ? (struct procs){0} : procs_from(control->program);
    if (family.count > 1 || (family.count && !proc_is_only_child(run->box_pid, control->program)))
        return;
    if (family.count && family.items[0].threads > 1 && run->broker.is_landlock)
        return;
    if (family.count && family.items[0].threads > 1)
        pidfd_signal(run->box, SIGKILL);
    run->verdict->exit_code = code;
    answer(run, *run->verdict, cpu);
    run->verdict->delivered = true;
}

/* A template's imports are done. From now on, each fork would pass for another copy of them for a moment. */
static void serve(struct run *run)
{
    if (!take_stock(run, 0))
        return;
    run->watchdog.sleeper = run->control.program;
    run->watchdog.inherited = run->watchdog.peak;
}

static int obey(struct run *run, char *line)
{
    struct control *control = &run->control;
    const char *command = strsep(&line, " ");
    int64_t code, span = 0, bytes = 0;
    procs_resume(&control->paused);
    if (line && (str_is(command, "start") || str_is(command, "start-soft"))) {
        control->soft = str_is(command, "start-soft");
        return start(run, line);
    }
    bool has_span = control->is_from_cell && line && parse_count(line, NEVER / 4, &span) == 0;
    if (str_is(command, "stop") && (!line || parse_count(line, INT64_MAX, &bytes) == 0)) {
        stop(run, bytes);
    } else if (line && str_is(command, "exit") && parse_count(line, 255, &code) == 0) {
        finish(run, (int)code);
    } else if (control->is_from_cell && str_is(command, "expire")) {
        expire(run);
    } else if (has_span && str_is(command, "excuse")) {
        withdraw_question(run);
        run_excuse(run, span);
    } else if (has_span && str_is(command, "extend")) {
        extend(run, span);
    } else if (has_span && str_is(command, "grace")) {
        set_grace(run, span);
    } else if (control->is_from_cell && str_is(command, "measure")) {
        dprintf(control->answers, "{\"measured\":true}\n");
    } else if (control->is_from_cell && str_is(command, "serving")) {
        serve(run);
    } else if (run->call.lasting && line && str_is(command, "signal") &&
               parse_count(line, NSIG - 1, &code) == 0) {
        call_signal(run, (int)code);
    } else if (str_is(command, "cancel")) {
        if (verdict_blame(run->verdict, FAULT_KILLED, SIGKILL, NULL, "%s", line ?: CANCELLED))
            run->stopping = !control_interrupt(run);
    } else {
        return fail("expected start, start-soft, stop, exit or cancel");
    }
    return 0;
}

void control_read(struct run *run)
{
    struct control *control = &run->control;
    size_t room = sizeof control->input - control->input_len;
    ssize_t len = read(control->fd, control->input + control->input_len, room);
    if (len > 0) {
        control->input_len += (size_t)len;
        /* A line that can never be whole is taken as it is, and refused. */
        if (!control_has_room(control) && !memchr(control->input, '\n', control->input_len))
            control->input[control->input_len - 1] = '\n';
    } else if (len == 0 || errno != EAGAIN) {
        control->fd = -1;
        if (run->call.lasting && run->verdict->delivered)
            return;
        verdict_blame(run->verdict, FAULT_KILLED, SIGKILL, NULL, "its control fd was closed");
        run->stopping = true;
    }
}

void control_obey(struct run *run)
{
    struct control *control = &run->control;
    for (char *end; (end = memchr(control->input, '\n', control->input_len));) {
        bool over =
            run->stopping || run->program_status >= 0 || run->child_status >= 0 || control->claimed_exit >= 0;
        /* The line stays while the volumes are looked at, which is not the request's time. */
        bool ends_request = str_after(control->input, "stop") || str_after(control->input, "exit");
        if (!over && ends_request && !evidence_from_volumes(run)) {
            run->deadline = MAX(run->deadline, now() + SECOND);
            return;
        }
        if (!over && str_after(control->input, "measure") && !diskwatch_measure(&run->disk))
            return;
        over |= run->stopping;
        *end = '\0';
        /* A brief program can end before the word of its start is read. */
        over &= run->stopping || !control->waiting || !str_after(control->input, "start");
        if (!over && obey(run, control->input) < 0) {
            verdict_blame(run->verdict, FAULT_KILLED, SIGKILL, NULL, "a bad line on its control fd: %s",
                          last_error());
            run->stopping = true;
        }
        control->input_len -= (size_t)(end + 1 - control->input);
        memmove(control->input, end + 1, control->input_len);
    }
}
