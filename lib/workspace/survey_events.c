#include "workspace/survey_events.h"

#include <string.h>

#include "workspace/watches.h"

enum {
    NAMES_ADDED_MAX = 1 << 16 /* names may come and go without end, and each takes memory until a survey */
};

void survey_look_again(struct survey *survey, struct entry *entry)
{
    if (!entry->waiting)
        entry_list_add(&survey->waiting, entry);
    entry->waiting = true;
}

/* A new hard link raises the same events as a new file. If the name is gone before a survey has looked at it,
 * nobody can say which file was written through it. */
static void follow_new_name(struct survey *survey, struct entry *file, const struct inotify_event *event)
{
    if (!(event->mask & (IN_CREATE | IN_DELETE | IN_MOVE)))
        return;
    if (file->new_name && event->mask & IN_MOVED_FROM) {
        survey->links_in_doubt |= survey->moving_name != 0;
        survey->moving_name = event->cookie;
    } else if (file->new_name) {
        survey->links_in_doubt = true;
    }
    if (event->mask & IN_MOVED_TO && event->cookie == survey->moving_name)
        survey->moving_name = 0;
    file->new_name = event->mask & (IN_CREATE | IN_MOVED_TO);
}

static struct entry *named_entry(struct survey *survey, struct entry *dir, const struct inotify_event *event)
{
    bool is_dir = event->mask & IN_ISDIR;
    struct entry *entry = index_find(dir, event->name, is_dir);
    if (entry)
        return entry;
    if (entry_path_len(dir) + 1 + strlen(event->name) >= PATH_MAX) {
        dir->must_list = true; /* the listing finds out whether it is too long, and says so */
        survey_look_again(survey, dir);
        return NULL;
    }
    survey->events_lost |= ++survey->names_added > NAMES_ADDED_MAX;
    return index_get(dir, event->name, is_dir);
}

static void take_event(void *context, struct entry *watched, const struct inotify_event *event)
{
    struct survey *survey = context;
    bool only_read_a_dir = event->mask == (IN_OPEN | IN_ISDIR) && watched->is_dir;
    survey->news += (event->mask & ~(IN_OPEN | IN_ISDIR)) != 0;
    if (survey->events_lost || only_read_a_dir)
        return;
    struct entry *entry = event->len && watched->is_dir ? named_entry(survey, watched, event) : watched;
    if (!entry)
        return;
    survey_look_again(survey, entry);
    if (entry->is_dir) {
        entry->must_list |= !(event->mask & (IN_ATTRIB | IN_MODIFY));
        /* Links may have come and gone in it before it has a watch. */
        survey->links_in_doubt |= (event->mask & (IN_CREATE | IN_MOVED_TO)) != 0;
    } else {
        entry->stirred = true;
        follow_new_name(survey, entry, event);
    }
}

void survey_read_events(struct survey *survey)
{
    if (!watches_read(survey->watches, take_event, survey))
        survey->events_lost = true;
}
