#include "project/project.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/state.h"
#include "base/units.h"
#include "git/program.h"
#include "project/interpreters.h"
#include "spec/refuse.h"
#include "spec/wording.h"

int project_check(struct settings *settings)
{
    const char *given = settings->project;
    scoped_fd dir = open(given, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 || !(settings->project = fd_path(dir)))
        return fail_about(KEY(project), "%s %s: %m; name a folder that exists", WORD(project), given);
    if (refuse_source(dir, given) < 0 || refuse_target(settings->project) < 0)
        return error_concerns(KEY(project)), -1;
    return 0;
}

static bool bring_repository(const char *project, struct volumes *volumes)
{
    scoped_repository repository = {0};
    return repository_find(project, project, &repository) && !path_within(repository.common, project) &&
           bring_along(volumes, (struct volume){.source = repository.common, .target = repository.common});
}

static void add_user_setting(struct buf *config, const char *key, const char *value)
{
    buf_printf(config, "[user]\n\t%s = \"", key);
    for (; *value; value++) {
        buf_add(config, "\\", *value == '"' || *value == '\\');
        buf_add(config, *value == '\n' ? " " : value, 1);
    }
    buf_printf(config, "\"\n");
}

/* The project's own config could name any file as the list of what to ignore, so that is left out here. The
 * box's git reads it for itself. */
static void learn_user(const char *project, struct project_facts *facts)
{
    scoped_strv settings = git_user_settings(project, "^(user\\.(name|email)|core\\.excludesfile)$");
    scoped_str usual = path_join(env_value("XDG_CONFIG_HOME") ?: "~/.config", "git/ignore");
    const char *ignore_file = usual, *value;
    struct buf config = {0}, ignored = {0};
    for (size_t i = 0; i < settings.count; i++) {
        if ((value = str_after(settings.items[i], "user.name\n")))
            add_user_setting(&config, "name", value);
        if ((value = str_after(settings.items[i], "user.email\n")))
            add_user_setting(&config, "email", value);
        ignore_file = str_after(settings.items[i], "core.excludesfile\n") ?: ignore_file;
    }
    scoped_str path = git_config_path(ignore_file, "/", NULL);
    if (path)
        read_regular(AT_FDCWD, path, &ignored, MIB);
    facts->git_config = config.data;
    facts->git_ignored = ignored.data;
}

void project_gather(struct settings *settings, bool on_host, struct volumes *volumes)
{
    struct project_facts *facts = &settings->of_project;
    struct buf programs = {0};
    facts->has_git_elsewhere = bring_repository(settings->project, volumes);
    learn_user(settings->project, facts);
    bring_python(settings->project, on_host, volumes, facts);
    if (facts->venv)
        buf_printf(&programs, "%s/bin:", facts->venv);
    bring_node(settings->project, on_host, volumes, &programs);
    facts->programs = programs.data;
}

static int draft_all_folders(struct volumes *volumes)
{
    size_t count = 0;
    each_item (volume, volumes)
        count += volume->is_draft = volume->source && !volume->read_only;
    return count ? 0
                 : fail_about(KEY(draft), "%s needs a folder; give %s DIR, or -v SRC:DST:draft", WORD(draft),
                              WORD(project));
}

int project_mount(struct settings *settings, bool on_host)
{
    if (!settings->project)
        return settings->draft ? draft_all_folders(&settings->volumes) : 0;
    if (project_check(settings) < 0)
        return -1;
    char *folder = (char *)settings->project;
    if (volumes_add(&settings->volumes, (struct volume){folder, folder, .is_draft = settings->draft}) < 0)
        return error_concerns(KEY(project)), -1;
    settings->workdir = settings->workdir ?: folder;
    project_gather(settings, on_host, &settings->volumes);
    return 0;
}
