/* A file in which an agent describes code to the recorder. Every byte that we write goes through here.
 *
 * - Its descriptor is high, closes on exec, and is checked to be ours before each use.
 * - A failed write raises no signal. It posts a notice and ends ALL side files of the process, so
 *   none of them has a gap, and none outlives the news that names have stopped.
 * - It never takes more of a disk than it leaves free, and has a cap once it has no name.
 * - Only the process that created it writes to it.
 */
#pragma once
#include "system.h"

#include <sys/uio.h>

typedef struct {
    /* Zero until it is created. */
    pid_t creator;
    int descriptor;
    struct stat identity;
    bool is_in_memory;
    /* An executable mapping of it, by which the recorder finds it. */
    char *marker;
} SideFile;

/* Its name is a random word, what runtimes/clock_shift.py reads, a colon and `kind`. False, with a
 * notice, if it cannot be had. */
bool create_side_file(SideFile *file, const char *kind);
/* Whether this process made it and still has its descriptor. */
bool is_held(const SideFile *file);
/* One write, which stays whole among those of other threads. False once the files have ended. */
bool append_to_side_file(const SideFile *file, const struct iovec *parts, int part_count);
void release_side_file(SideFile *file);
