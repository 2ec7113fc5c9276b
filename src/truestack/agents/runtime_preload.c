/* Loaded through LD_PRELOAD into every process of a recording, for runtimes whose own switches
 * would leave traces: CPython's perf map in /tmp, and the JVM's "Picked up" on stderr.
 */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char folder[PATH_MAX];
static bool python_map_is_ours;
static int (*next_open64)(const char *, int, ...);

/* Mapping a file as executable tells the recorder of it, as a jitdump's marker does. */
static int announced(int descriptor) {
    if (descriptor < 0) return -1;
    fcntl(descriptor, F_SETFL, O_APPEND);
    void *marker = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, descriptor, 0);
    if (marker == MAP_FAILED) {
        close(descriptor);
        return -1;
    }
    madvise(marker, 1, MADV_DONTFORK);
    return descriptor;
}

/* The folder is gone for a process that outlives the recording, and never exists under
 * `truestack run`. The file is then one without a name, which ends with the process. */
int truestack_create_file(const char *name) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s-XXXXXX", folder, name);
    int descriptor = *folder ? announced(mkostemp(path, O_CLOEXEC)) : -1;
    if (descriptor >= 0) return descriptor;
    snprintf(path, sizeof path, "%s-%d", name, getpid());
    return announced(memfd_create(path, MFD_CLOEXEC));
}

static bool is_python_map(const char *path) {
    char map[32];
    if (!python_map_is_ours || strncmp(path, "/tmp/perf-", 10) != 0) return false;
    snprintf(map, sizeof map, "/tmp/perf-%d.map", getpid());
    return strcmp(path, map) == 0;
}

int open64(const char *path, int flags, ...) {
    const int as_python_does = O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC;
    if (flags == as_python_does && is_python_map(path)) {
        int descriptor = truestack_create_file("truestack-perf-map");
        if (descriptor >= 0) return descriptor;
    }
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    /* Another library's constructor may get here before ours has run. */
    return next_open64 ? next_open64(path, flags, mode) : openat(AT_FDCWD, path, flags, mode);
}

static bool asks_for_perf_map(int argc, char **argv) {
    for (int index = 1; index < argc; index++)
        if (strcmp(argv[index], "-Xperf") == 0 ||
            (strcmp(argv[index - 1], "-X") == 0 && strcmp(argv[index], "perf") == 0))
            return true;
    return false;
}

typedef int Launcher(int, char **, int, const char **, int, const char **, const char *,
                     const char *, const char *, const char *, unsigned char, unsigned char,
                     unsigned char, int);

/* The main function of `java`, `javac` and their kin does nothing but call this. */
int JLI_Launch(int argc, char **argv, int tool_argc, const char **tool_argv, int class_count,
               const char **classes, const char *full_version, const char *version,
               const char *program, const char *launcher, unsigned char is_tool,
               unsigned char expands_wildcards, unsigned char is_windowed, int policy) {
    static char frames[32], agent[PATH_MAX + 16];
    const char *library = getenv("TRUESTACK_JVM_AGENT"), *prefix = is_tool ? "-J" : "";
    snprintf(frames, sizeof frames, "%s-XX:+PreserveFramePointer", prefix);
    /* The JVM refuses to start without an agent that it was given. */
    if (library && access(library, R_OK) == 0 && argc > 1) {
        snprintf(agent, sizeof agent, "%s-agentpath:%s", prefix, library);
        /* The launcher may execute itself anew, with the arguments that we gave it. */
        char **longer = strcmp(argv[1], agent) ? calloc(argc + 3, sizeof *argv) : NULL;
        if (longer) {
            longer[0] = argv[0], longer[1] = agent, longer[2] = frames;
            memcpy(longer + 3, argv + 1, (argc - 1) * sizeof *argv);
            argc += 2, argv = longer;
        }
    }
    Launcher *next = (Launcher *)dlsym(RTLD_NEXT, "JLI_Launch");
    return next(argc, argv, tool_argc, tool_argv, class_count, classes, full_version, version,
                program, launcher, is_tool, expands_wildcards, is_windowed, policy);
}

__attribute__((constructor)) static void start(int argc, char **argv) {
    next_open64 = dlsym(RTLD_NEXT, "open64");
    const char *place = getenv("TRUESTACK_FOLDER");
    snprintf(folder, sizeof folder, "%s", place ? place : "");
#ifndef __GLIBC__
    argc = 0; /* only glibc passes arguments to a constructor */
#endif
    python_map_is_ours = getenv("TRUESTACK_PYTHON_MAP") && !asks_for_perf_map(argc, argv);
    /* Python would switch its own JIT off for us, and say so on stderr. */
    const char *jit = getenv("PYTHON_JIT");
    if (python_map_is_ours && jit && *jit && *jit != '0') unsetenv("PYTHONPERFSUPPORT");
}
