/* Which files some process could write to without opening them again, as far as /proc shows this user. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Files go by inode number alone, since /proc and stat(2) disagree about the device on Btrfs and overlays. */
struct open_files {
    uint64_t *inodes;
    size_t count;
    int64_t cost; /* of the search, in units of about one stat(2) */
};

/* Finds those that are open for writing, or mapped shared. Sets errno and records no message. */
int open_files_find(struct open_files *found);
bool open_files_have(const struct open_files *found, uint64_t inode);
void open_files_free(struct open_files *found);
