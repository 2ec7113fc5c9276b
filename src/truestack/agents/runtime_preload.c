/* Loaded through LD_PRELOAD into every process of a recording, for runtimes whose own switches
 * would leave traces: CPython's perf map in /tmp, wasmtime's jitdump in the current folder, and
 * the JVM's "Picked up" on stderr.
 */
#include "preload.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[PATH_MAX];
static bool python_map_is_ours, jitdump_is_ours;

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
    snprintf(path, sizeof path, "%s/XXXXXX:%s", folder, name);
    int descriptor = *folder ? announced(mkostemps(path, strlen(name) + 1, O_CLOEXEC)) : -1;
    return descriptor >= 0 ? descriptor : announced(memfd_create(name, MFD_CLOEXEC));
}

/* Called by whoever switches wasmtime's jitdump on without the user's asking. */
void truestack_claim_jitdump(void) { jitdump_is_ours = true; }

static int python_map = -1, map_for_child = -1;
static struct stat map_when_made;
static off_t inherited_bytes;

static bool is_unnamed_map(int descriptor, struct stat *found) {
    return fstat(descriptor, found) == 0 && found->st_nlink == 0 &&
           found->st_ino == map_when_made.st_ino && found->st_dev == map_when_made.st_dev;
}

static int create_python_map(void) {
    struct stat now;
    /* A daemon may have closed it, and given its number to another file. */
    python_map = is_unnamed_map(map_for_child, &now) ? map_for_child
                                                     : truestack_create_file("truestack-perf-map");
    map_for_child = -1;
    fstat(python_map, &map_when_made);
    return python_map;
}

static void before_fork(void) {
    struct stat now;
    inherited_bytes = is_unnamed_map(python_map, &now) ? now.st_size : 0;
}

/* A recorder that attaches to the child alone must name the frames that it inherited, too. */
static void in_child(void) {
    int inherited = python_map;
    off_t from = 0;
    map_for_child = -1;
    if (inherited_bytes && (map_for_child = create_python_map()) >= 0) {
        fcntl(python_map, F_SETFL, 0); /* sendfile refuses to append */
        sendfile(python_map, inherited, &from, inherited_bytes);
    }
}

/* A file to take the place of one that a runtime creates only for us, or -1. */
static int own_file(const char *path, int flags) {
    const int as_python_does = O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC;
    char name[64];
    if (python_map_is_ours && flags == as_python_does) {
        snprintf(name, sizeof name, "/tmp/perf-%d.map", getpid());
        if (strcmp(path, name) == 0) return create_python_map();
    }
    if (jitdump_is_ours && flags & O_CREAT) {
        snprintf(name, sizeof name, "./jit-%d.dump", getpid());
        if (strcmp(path, name) == 0) {
            snprintf(name, sizeof name, "wasmtime:jit-%d.dump", getpid());
            return truestack_create_file(name);
        }
    }
    return -1;
}

static bool substitute(const char *path, int flags, int *descriptor) {
    return (*descriptor = own_file(path, flags)) >= 0;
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

static void start(int argc, char **argv) {
    const char *place = getenv("TRUESTACK_FOLDER");
    snprintf(folder, sizeof folder, "%s", place ? place : "");
    python_map_is_ours = getenv("TRUESTACK_PYTHON_MAP") && !asks_for_perf_map(argc, argv);
    if (python_map_is_ours) pthread_atfork(before_fork, NULL, in_child);
    /* Python would switch its own JIT off for us, and say so on stderr. */
    const char *jit = getenv("PYTHON_JIT");
    if (python_map_is_ours && jit && *jit && *jit != '0') unsetenv("PYTHONPERFSUPPORT");
}
