/* What the preloaded libraries share: each may put a file of its own in the place of one that the
 * program opens. Include it first.
 */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>

/* Each library defines these. `substitute` is true if it has set the result of the call. */
static bool substitute(const char *path, int flags, int *descriptor);
static void start(int argc, char **argv);

static int (*next_open64)(const char *, int, ...);

int open64(const char *path, int flags, ...) {
    int descriptor;
    if (substitute(path, flags, &descriptor)) return descriptor;
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    /* Another library's constructor may get here before ours has run. */
    return next_open64 ? next_open64(path, flags, mode) : openat(AT_FDCWD, path, flags, mode);
}

__attribute__((constructor)) static void construct(int argc, char **argv) {
    next_open64 = dlsym(RTLD_NEXT, "open64");
#ifndef __GLIBC__
    argc = 0; /* only glibc passes arguments to a constructor */
#endif
    start(argc, argv);
}
