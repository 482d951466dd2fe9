/* The file tools: one kern-files or kern-draft process for each call. */
#pragma once

#include "mcp/cell_link.h"

struct file_job {
    struct child child;
    int out, err; /* a pipe to poll, and a file */
    struct buf output;
    bool writes;
};

int file_job_start(struct file_job *job, const struct mcp_request *call, const struct mcp_sandbox *sandbox);
/* Once `out` is readable. Returns whether the job is over. */
bool file_job_read(struct file_job *job);
/* Ends a job that is over, and returns its reply. */
char *file_job_reply(struct file_job *job, const struct mcp_request *call, const struct mcp_sandbox *sandbox);
/* Ends one that may not be. */
void file_job_stop(struct file_job *job);
