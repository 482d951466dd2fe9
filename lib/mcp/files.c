#include "mcp/files.h"

#include <signal.h>
#include <sys/param.h>

#include "base/base64.h"
#include "base/chain.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/spelling.h"
#include "base/units.h"
#include "base/utf8.h"
#include "mcp/tools.h"
#include "text/model_files.h"
#include "text/model_image.h"
#include "workspace/workspace.h"

enum {
    OUTPUT_MAX = 16 << 20, /* after so much, kern-files is stopped */
    SAMPLE = 8192,
    BULK_NAMED = 8,
};

static const char *path_of(const struct mcp_request *call)
{
    const char *path = json_get_text(call->arguments, "path");
    return path ? path : "";
}

/* Code that can write to a directory above the workspace could have put a symlink on the way. */
static int open_workspace(const char *workspace)
{
    scoped_fd root = open("/", O_PATH | O_CLOEXEC);
    int dir = open_resolved(root, workspace + 1, O_PATH | O_DIRECTORY);
    return dir < 0 ? fail("open the workspace %s: %m; ask the user to start the server again", workspace)
                   : dir;
}

/* Some models count from 0. */
static int64_t first_line(const struct mcp_request *call)
{
    return MAX(1, mcp_whole(json_get(call->arguments, "offset")));
}

/* -1 for all. */
static int64_t line_limit(const struct mcp_request *call)
{
    return mcp_whole(json_get(call->arguments, "limit")) ?: -1;
}

static bool reads_lines(const struct mcp_request *call)
{
    return first_line(call) > 1 || line_limit(call) > 0;
}

static struct strv command_for(const struct mcp_request *call, const struct mcp_sandbox *sandbox)
{
    struct strv argv = {0};
    if (call->tool == TOOL_SHOW_CHANGES) {
        strv_extend(&argv, (char *[]){"kern-draft", "diff", "--no-binary", "--", ".",
                                      *path_of(call) ? (char *)path_of(call) : NULL, NULL});
        return argv;
    }
    strv_add(&argv, "kern-files");
    strv_extend(&argv, sandbox->file_options.items);
    if (call->tool == TOOL_LIST_FILES)
        strv_extend(&argv, (char *[]){"list", "--json", NULL});
    else
        strv_add(&argv, call->tool == TOOL_READ_FILE   ? "read"
                        : call->tool == TOOL_EDIT_FILE ? "edit"
                                                       : "write");
    if (first_line(call) > 1)
        strv_add_owned(&argv, xasprintf("--offset=%lld", (long long)first_line(call)));
    if (line_limit(call) > 0) /* one more, which tells whether the file goes on */
        strv_add_owned(&argv, xasprintf("--limit=%lld", (long long)line_limit(call) + 1));
    strv_extend(&argv, (char *[]){"--", ".", (char *)path_of(call), NULL});
    return argv;
}

static int input_for(const struct mcp_request *call)
{
    const struct json *content = json_get(call->arguments, "content");
    if (call->tool != TOOL_EDIT_FILE)
        return memory_file(content ? &(struct buf){content->text, content->len, 0} : &(struct buf){0});
    scoped_str line = json_line(call->arguments);
    return memory_file(&(struct buf){line, strlen(line), 0});
}

int file_job_start(struct file_job *job, const struct mcp_request *call, const struct mcp_sandbox *sandbox)
{
    scoped_fd dir = open_workspace(sandbox->workspace);
    if (dir < 0)
        return -1;
    scoped_fd in = input_for(call);
    scoped_fd err = memory_file(&(struct buf){0});
    int ends[2];
    if (in < 0 || err < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail("start kern-files: %m");
    scoped_fd ours = ends[0];
    scoped_fd theirs = ends[1];
    scoped_strv argv = command_for(call, sandbox);
    *job = (struct file_job){.writes = call->tool == TOOL_WRITE_FILE || call->tool == TOOL_EDIT_FILE};
    pid_t pid = child_start(&job->child, argv.items[0], (int[]){in, theirs, err}, dir);
    if (pid < 0)
        return -1;
    if (pid == 0 && fchdir(dir) < 0)
        _exit(1);
    if (pid == 0)
        hand_over(argv.items);
    job->out = fd_take(&ours);
    job->err = fd_take(&err);
    buf_add(&job->output, "", 0);
    return 0;
}

bool file_job_read(struct file_job *job)
{
    static char chunk[64 << 10];
    ssize_t len = read(job->out, chunk, sizeof chunk);
    buf_add(&job->output, chunk, len > 0 ? (size_t)len : 0);
    return len <= 0 || job->output.len > OUTPUT_MAX;
}

void file_job_stop(struct file_job *job)
{
    if (!job->output.data)
        return;
    fd_drop(&job->out);
    /* A writer has all its input, and would leave its unfinished file behind. */
    child_finish(&job->child, job->writes ? 2 * SECOND : 0);
    fd_drop(&job->err);
    buf_free(&job->output);
}

/* A remedy that names an option of kern-files is of no use to a model. */
static char *complaint(const struct file_job *job, int exit_code)
{
    char text[2 * ERROR_MAX] = "";
    if (pread(job->err, text, sizeof text - 1, 0) <= 0)
        return xasprintf("kern-files ended with exit code %d; try again", exit_code);
    char *message = (char *)(str_after(text, "kern-files: ") ?: str_after(text, "kern-draft: ") ?: text);
    char *remedy = strrchr(message, ';'), *end = strchr(message, '\0');
    end = remedy && strstr(remedy, " --") ? remedy : end - (end > message && end[-1] == '\n');
    *end = '\0';
    return model_phrase(message, 1000);
}

/* A few stray bytes are common in logs and in Latin-1, and do not make a file unreadable. */
static bool is_text(const struct buf *bytes)
{
    size_t len = bytes->len < SAMPLE ? bytes->len : SAMPLE, stray = 0;
    for (size_t at = 0; (at += utf8_valid(bytes->data + at, len - at)) < len; at++)
        stray++;
    return stray * 10 <= len && !memchr(bytes->data, '\0', bytes->len);
}

static void describe_file(const struct buf *bytes, const struct mcp_sandbox *sandbox, const char *given,
                          struct buf *text)
{
    scoped_str path = workspace_locate(sandbox->project, given);
    scoped_str host_path = path_join(sandbox->workspace, path ?: given);
    scoped_str spelled = name_spell(host_path, false);
    scoped_str shown = model_path(spelled);
    bool is_cut = bytes->len > OUTPUT_MAX;
    scoped_fd root = path && is_cut && !sandbox->has_draft ? open_workspace(sandbox->workspace) : -1;
    scoped_fd file = root < 0 ? -1 : open_resolved(root, path, O_PATH);
    struct stat info;
    bool is_measured = file >= 0 && fstat(file, &info) == 0;
    buf_printf(text, "of %s%lld bytes, ", is_cut && !is_measured ? "at least " : "",
               is_measured ? (long long)info.st_size : (long long)bytes->len);
    if (path)
        buf_printf(text, "which the user finds at %s%s", shown,
                   sandbox->has_draft ? " once the draft is applied" : "");
    else
        buf_printf(text, "which lies outside the workspace");
}

/* Returns whether all of it fits. The text ends at the start of a line unless it does. */
static bool show_excerpt(const struct buf *bytes, struct buf *text)
{
    scoped_excerpt excerpt = {.limit = EXCERPT_USUAL, .is_file = true};
    bool whole = bytes->len <= OUTPUT_MAX;
    excerpt_add(&excerpt, bytes->data, whole ? bytes->len : EXCERPT_USUAL / 2);
    excerpt_end(&excerpt);
    excerpt_write(&excerpt, EXCERPT_USUAL, text);
    bool fits = whole && excerpt_length(&excerpt) <= EXCERPT_USUAL;
    buf_add(text, "\n", !fits && excerpt.mid_line);
    return fits;
}

static void show_text(const struct buf *bytes, const char *about, struct buf *text)
{
    if (!show_excerpt(bytes, text))
        buf_printf(text, "[sandbox hint] This is %s of a file %s. Pass offset and limit to read other lines.",
                   bytes->len <= OUTPUT_MAX ? "the start and end" : "only the start", about);
}

/* It stops at the end of a line when the reply is full, so that the model can go on from there. */
static void show_lines(const struct buf *bytes, const struct mcp_request *call, struct buf *text)
{
    long long first = first_line(call), count = 0;
    size_t len = 0;
    for (; len < bytes->len && count != line_limit(call); count++) {
        const char *end = memchr(bytes->data + len, '\n', bytes->len - len);
        size_t next = end ? (size_t)(end + 1 - bytes->data) : bytes->len;
        if (count && next > EXCERPT_USUAL)
            break;
        len = next;
    }
    show_excerpt(&(struct buf){bytes->data, len, 0}, text);
    const char *joint = text->len && text->data[text->len - 1] != '\n' ? "\n" : "";
    if (!count)
        buf_printf(text, "[sandbox note] The file ends before line %lld.", first);
    else if (len < bytes->len)
        buf_printf(text, "%s[sandbox note] These are lines %lld to %lld. The file goes on at offset %lld.",
                   joint, first, first + count - 1, first + count);
}

static void show_patch(const struct buf *bytes, struct buf *text)
{
    if (!bytes->len)
        buf_printf(text, "[sandbox note] The draft has no such changes.");
    else if (!show_excerpt(bytes, text))
        buf_printf(text, "[sandbox hint] The patch is cut. Pass a path to see one file's part.");
}

static void show_file(struct buf *bytes, const char *about, struct json_out *out, struct buf *text)
{
    struct picture picture;
    size_t whole_len = bytes->len;
    if (is_text(bytes)) {
        show_text(bytes, about, text);
        buf_printf(text, "%s", text->len ? "" : "[sandbox note] The file is empty.");
    } else if (!picture_is(bytes->data, bytes->len)) {
        buf_printf(text, "A binary file %s. It is not UTF-8 text; use run_code to look inside.", about);
    } else if (picture_fit(bytes, MCP_IMAGES_BYTES, &picture) < 0) {
        buf_printf(text, "An image %s. It is not shown: %s.", about, last_error());
    } else {
        scoped_buf encoded = {0};
        base64_encode(&encoded, bytes->data, bytes->len);
        mcp_content_image(out, picture.mime, encoded.data);
        buf_printf(text, "A %ux%u %s %s%s.", picture.width, picture.height, picture.format,
                   bytes->len == whole_len ? "" : "that was made to fit the reply, from an image ", about);
    }
}

/* `listed` is the folder that was asked for, which may itself lie in bulk. */
static void show_list(const struct buf *lines, const char *listed, struct buf *text)
{
    scoped_excerpt excerpt = {.limit = EXCERPT_USUAL, .is_file = true};
    scoped_strv bulk = {0};
    size_t count = 0;
    for (const char *line = lines->data, *end; (end = strchr(line, '\n')); line = end + 1, count++) {
        scoped_json file = json_parse(line, (size_t)(end - line));
        const char *whole = json_get_text(file, "path") ?: "", *rest = path_below(whole, listed) ?: whole;
        size_t bulk_len = model_bulk_len(rest);
        scoped_str shared = xstrndup(whole, bulk_len ? (size_t)(rest - whole) + bulk_len : strlen(whole));
        scoped_str path = model_path(shared);
        scoped_str row = xasprintf("%s (%lld bytes)\n", path, (long long)json_get_count(file, "size"));
        if (!bulk_len)
            excerpt_add(&excerpt, row, strlen(row));
        else if (!bulk.count || !str_is(bulk.items[bulk.count - 1], path))
            strv_add(&bulk, path);
    }
    scoped_buf names = {0};
    for (size_t i = 0; i < bulk.count && i < BULK_NAMED; i++)
        buf_printf(&names, "%s%s", i ? ", " : "", bulk.items[i]);
    if (bulk.count)
        excerpt_mark(&excerpt, "[sandbox note] Not listed, unless given as the path: %s%s", names.data,
                     bulk.count > BULK_NAMED ? " and more like them" : "");
    if (excerpt_length(&excerpt) > EXCERPT_USUAL)
        excerpt_mark(&excerpt, "[sandbox hint] There are %s%zu files. Pass a path to list one folder.",
                     lines->len > OUTPUT_MAX ? "more than " : "", count);
    if (!count)
        excerpt_mark(&excerpt, "[sandbox note] There are no files.");
    excerpt_write(&excerpt, EXCERPT_USUAL, text);
    text->data[--text->len] = '\0';
}

char *file_job_reply(struct file_job *job, const struct mcp_request *call, const struct mcp_sandbox *sandbox)
{
    fd_drop(&job->out);
    int exit_code = child_finish(&job->child, 2 * SECOND);
    scoped_str error = exit_code && job->output.len <= OUTPUT_MAX ? complaint(job, exit_code) : NULL;
    struct json_out *out = mcp_content_begin(call);
    scoped_buf text = {0};
    /* A list that is incomplete is still of use. */
    bool failed = error && !(call->tool == TOOL_LIST_FILES && job->output.len);
    if (failed) {
        buf_printf(&text, "%s", error);
    } else if (call->tool == TOOL_LIST_FILES) {
        scoped_str listed = workspace_locate(sandbox->project, path_of(call));
        show_list(&job->output, listed ?: path_of(call), &text);
        if (error)
            buf_printf(&text, "\n[sandbox note] %s", error);
    } else if (call->tool == TOOL_SHOW_CHANGES) {
        show_patch(&job->output, &text);
    } else if (call->tool == TOOL_READ_FILE && reads_lines(call) && is_text(&job->output)) {
        show_lines(&job->output, call, &text);
    } else if (call->tool == TOOL_READ_FILE && reads_lines(call)) {
        buf_printf(&text, "The file is not UTF-8 text, and has no lines. Read it without offset and limit.");
    } else if (call->tool == TOOL_EDIT_FILE) {
        scoped_str path = model_path(path_of(call));
        long count = strtol(job->output.data, NULL, 10);
        buf_printf(&text, "edited %s in %ld place%s", path, count, count == 1 ? "" : "s");
    } else if (call->tool == TOOL_READ_FILE) {
        scoped_buf about = {0};
        describe_file(&job->output, sandbox, path_of(call), &about);
        show_file(&job->output, about.data, out, &text);
    } else {
        scoped_str path = model_path(path_of(call));
        buf_printf(&text, "wrote %s", path);
    }
    file_job_stop(job);
    return mcp_content_end(out, text.data, failed);
}
