#include "mcp/files.h"

#include <signal.h>
#include <sys/mman.h>

#include "base/base64.h"
#include "base/chain.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/spelling.h"
#include "base/units.h"
#include "base/utf8.h"
#include "text/model_excerpt.h"
#include "text/model_image.h"
#include "workspace/workspace.h"

enum {
    OUTPUT_MAX = 16 << 20, /* after so much, kern-files is stopped */
    SAMPLE = 8192,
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

int file_job_start(struct file_job *job, const struct mcp_request *call, const char *workspace)
{
    const struct json *content = json_get(call->arguments, "content");
    scoped_fd dir = open_workspace(workspace);
    if (dir < 0)
        return -1;
    scoped_fd in = memfd_create("content", MFD_CLOEXEC);
    scoped_fd err = memfd_create("errors", MFD_CLOEXEC);
    int ends[2];
    if (in < 0 || err < 0 || (content && write_all(in, content->text, content->len) < 0) ||
        lseek(in, 0, SEEK_SET) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail("start kern-files: %m");
    scoped_fd ours = ends[0];
    scoped_fd theirs = ends[1];
    scoped_strv argv = {0};
    strv_add(&argv, "kern-files");
    if (call->tool == TOOL_LIST_FILES)
        strv_extend(&argv, (char *[]){"list", "--json", NULL});
    else
        strv_add(&argv, call->tool == TOOL_READ_FILE ? "read" : "write");
    strv_add(&argv, "--");
    strv_add(&argv, ".");
    strv_add(&argv, path_of(call));
    *job = (struct file_job){.writes = content != NULL};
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
    char *message = text + (str_after(text, "kern-files: ") ? strlen("kern-files: ") : 0);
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

static void describe_file(const struct buf *bytes, const char *workspace, const char *given, struct buf *text)
{
    scoped_str name = name_unspell(given);
    scoped_str path = workspace_path(name);
    scoped_str host_path = path_join(workspace, path ? path : name);
    scoped_str spelled = name_spell(host_path, false);
    scoped_str shown = model_path(spelled);
    scoped_fd root = path && bytes->len > OUTPUT_MAX ? open_workspace(workspace) : -1;
    scoped_fd file = root < 0 ? -1 : open_resolved(root, path, O_PATH);
    struct stat info;
    long long size = file >= 0 && fstat(file, &info) == 0 ? info.st_size : (long long)bytes->len;
    buf_printf(text, "of %lld bytes, which the user finds at %s", size, shown);
}

static void show_text(const struct buf *bytes, const char *about, struct buf *text)
{
    scoped_excerpt excerpt = {.limit = EXCERPT_USUAL, .is_file = true};
    bool whole = bytes->len <= OUTPUT_MAX;
    excerpt_add(&excerpt, bytes->data, whole ? bytes->len : EXCERPT_USUAL / 2);
    excerpt_end(&excerpt);
    excerpt_write(&excerpt, EXCERPT_USUAL, text);
    if (whole && excerpt_length(&excerpt) <= EXCERPT_USUAL)
        return;
    buf_printf(text, "%s[sandbox hint] This is %s of a file %s. Use run_code to print another part.",
               excerpt.mid_line ? "\n" : "", whole ? "the start and end" : "only the start", about);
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

static void show_list(const struct buf *lines, struct buf *text)
{
    scoped_excerpt excerpt = {.limit = EXCERPT_USUAL, .is_file = true};
    size_t count = 0;
    for (const char *line = lines->data, *end; (end = strchr(line, '\n')); line = end + 1, count++) {
        scoped_json file = json_parse(line, (size_t)(end - line));
        scoped_str path = model_path(json_get_text(file, "path"));
        scoped_str row = xasprintf("%s (%lld bytes)\n", path, (long long)json_get_count(file, "size"));
        excerpt_add(&excerpt, row, strlen(row));
    }
    if (excerpt_length(&excerpt) > EXCERPT_USUAL)
        excerpt_mark(&excerpt, "[sandbox hint] There are %s%zu files. Pass a path to list one folder.",
                     lines->len > OUTPUT_MAX ? "more than " : "", count);
    if (!count)
        excerpt_mark(&excerpt, "[sandbox note] There are no files.");
    excerpt_write(&excerpt, EXCERPT_USUAL, text);
    text->data[--text->len] = '\0';
}

char *file_job_reply(struct file_job *job, const struct mcp_request *call, const char *workspace)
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
        show_list(&job->output, &text);
        if (error)
            buf_printf(&text, "\n[sandbox note] %s", error);
    } else if (call->tool == TOOL_READ_FILE) {
        scoped_buf about = {0};
        describe_file(&job->output, workspace, path_of(call), &about);
        show_file(&job->output, about.data, out, &text);
    } else {
        scoped_str path = model_path(path_of(call));
        buf_printf(&text, "wrote %s", path);
    }
    file_job_stop(job);
    return mcp_content_end(out, text.data, failed);
}
