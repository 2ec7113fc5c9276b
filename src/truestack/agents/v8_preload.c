/* Loaded through LD_PRELOAD into every process of a recording. In one that exports V8's API, it sets
 * the logging flags before V8 starts, so the command line and process.execArgv stay as they are.
 *
 * TRUESTACK_V8_FLAGS has a line for each flag: the flag, then tab-separated glob patterns. The flag
 * is left out if a pattern matches one of the user's own options, or "v8=VERSION".
 * TRUESTACK_FOLDER is where the flags send V8's files. They land in a folder below it, beside a
 * report with a line for each flag: + if it was set, - if this V8 lacks it.
 */
#include "preload.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A disk that is full must not stop the program. The recorder warns of it. */
static void write_all(int descriptor, const char *bytes, size_t size) {
    while (size) {
        ssize_t written = write(descriptor, bytes, size);
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0) return;
        bytes += written;
        size -= written;
    }
}

#include "v8_log_stream.h"

enum { MOST_OPTIONS = 256 };
#define FOLDER_ALIAS "/proc/self/truestack"

static char folder[PATH_MAX], own_folder[PATH_MAX + 8];
static int report = -1;
/* An older V8 has no flag for the jitdump's place, and always asks for this name. */
static char stray_jitdump[32];
/* From its opening until V8 makes a stream of it, which it does next. */
static __thread int new_jitdump = -1;
static bool node_options_are_ours, logs_scripts;
static char *users_node_options;
static FILE *(*next_fopen64)(const char *, const char *);
static FILE *(*next_fdopen)(int, const char *);

static bool lies_in(const char *path, const char *place) {
    size_t length = strlen(place);
    return strncmp(path, place, length) == 0 && strrchr(path, '/') == path + length;
}

static bool is_ours(const char *path) {
    return *folder && (lies_in(path, folder) || lies_in(path, FOLDER_ALIAS));
}

/* V8 takes a code cache only under the flags that made it, so ours should be the same in each run.
 * That needs all of V8's files to be opened through us, which is known of Node on glibc. */
static char *with_folder_alias(char *flag, const char *version) {
#ifdef __GLIBC__
    char *value = strchr(flag, '='), *aliased;
    if (strstr(version, "-node.") && value && strncmp(++value, folder, strlen(folder)) == 0 &&
        asprintf(&aliased, "%.*s" FOLDER_ALIAS "%s", (int)(value - flag), flag,
                 value + strlen(folder)) >= 0)
        return aliased;
#endif
    return flag;
}

/* V8 aborts, or logs to stdout, when it cannot open a file. The folder is gone for a process that
 * outlives the recording, and never exists under `truestack run`: V8 gets a deleted file then. */
static int create_in_own_folder(const char *name, int flags) {
    char path[2 * PATH_MAX];
    flags |= O_CREAT | O_RDWR | O_CLOEXEC;
    snprintf(path, sizeof path, "%s/%s", own_folder, name);
    int descriptor = openat(AT_FDCWD, path, flags, 0600);
    if (descriptor >= 0) return descriptor;
    snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(folder, '/') - folder), folder, name);
    descriptor = openat(AT_FDCWD, path, flags | O_EXCL, 0600);
    if (descriptor < 0) return memfd_create(name, MFD_CLOEXEC);
    unlink(path);
    return descriptor;
}

/* Pids repeat across namespaces, so each process has a folder of its own. Mapping a file in it tells
 * the recorder which, as a jitdump's marker does. */
static void make_own_folder(void) {
    snprintf(own_folder, sizeof own_folder, "%s/XXXXXX", folder);
    if (!mkdtemp(own_folder)) strcpy(own_folder, folder);
    report = create_in_own_folder("truestack-v8-flags", O_TRUNC);
    mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, report, 0);
}

/* By the time that V8 opens its files, Node has read its options and has run no JavaScript. */
static void restore_node_options(void) {
    if (!node_options_are_ours) return;
    node_options_are_ours = false;
    if (users_node_options)
        setenv("NODE_OPTIONS", users_node_options, 1);
    else
        unsetenv("NODE_OPTIONS");
}

static int create(const char *wanted, int flags) {
    restore_node_options();
    if (!*own_folder) make_own_folder();
    return create_in_own_folder(strrchr(wanted, '/') + 1, flags);
}

static bool substitute(const char *path, int flags, int *descriptor) {
    if (!(flags & O_CREAT)) return false;
    if (!is_ours(path) && !(*stray_jitdump && strcmp(path, stray_jitdump) == 0)) return false;
    *descriptor = create(path, flags);
    if (fnmatch("*/jit-*.dump", path, 0) == 0) new_jitdump = *descriptor;
    return true;
}

FILE *fdopen(int descriptor, const char *mode) {
    bool is_jitdump = descriptor >= 0 && descriptor == new_jitdump;
    new_jitdump = -1;
    if (is_jitdump) return open_dump_stream(descriptor);
    if (!next_fdopen) next_fdopen = dlsym(RTLD_NEXT, "fdopen");
    return next_fdopen(descriptor, mode);
}

FILE *fopen64(const char *path, const char *mode) {
    /* V8 opens its trace file anew to append each deopt, and nobody reads it. */
    if (*mode == 'a' && is_ours(path)) return fdopen(memfd_create("traces", MFD_CLOEXEC), mode);
    if (*mode == 'w' && is_ours(path)) {
        int descriptor = create(path, O_TRUNC);
        FILE *log = logs_scripts ? open_log_stream(descriptor) : fdopen(descriptor, mode);
        /* V8 writes a character at a time, under a lock of its own. */
        if (log) __fsetlocking(log, FSETLOCKING_BYCALLER);
        return log;
    }
    if (*mode == 'w') restore_node_options();
    if (!next_fopen64) next_fopen64 = dlsym(RTLD_NEXT, "fopen64");
    return next_fopen64(path, mode);
}

static bool takes_value(const char *option) {
    const char *known[] = {"-r", "--require", "--import", "--loader", "-C",
                           "--env-file", "--env-file-if-exists", NULL};
    for (const char **each = known; *each; each++)
        if (strcmp(option, *each) == 0) return true;
    return false;
}

/* The words of NODE_OPTIONS, and those of the command line before the script's name. */
static int user_options(int argc, char **argv, char *node_options, const char **options) {
    int count = 0;
    for (char *word; count < MOST_OPTIONS && (word = strsep(&node_options, " "));)
        options[count++] = word;
    for (int index = 1; index < argc && count < MOST_OPTIONS; index++) {
        if (*argv[index] != '-' && !takes_value(argv[index - 1])) break;
        options[count++] = argv[index];
    }
    return count;
}

static bool any_matches(char *patterns, const char **options, int count) {
    for (char *pattern; (pattern = strsep(&patterns, "\t"));)
        for (int index = 0; index < count; index++)
            if (fnmatch(pattern, options[index], 0) == 0) return true;
    return false;
}

/* Node 20 refuses to start from a snapshot that was built under other flags. */
static bool needs_unchanged_flags(const char **options, int count) {
    char versions[] = "v8=1[01].*", snapshots[] = "--snapshot-blob*\t--build-snapshot*";
    return any_matches(versions, options, count) && any_matches(snapshots, options, count);
}

/* Node ignores a file's NODE_OPTIONS when the environment has any. A pipe can be read only once. */
static bool may_set_node_options(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) return false;
    FILE *file = S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file) return true;
    char *text = NULL;
    size_t size = 0;
    bool found = getdelim(&text, &size, '\0', file) > 0 && strstr(text, "NODE_OPTIONS");
    free(text);
    fclose(file);
    return found;
}

static void lend_node_option(const char *option, const char **options, int count) {
    const char *users = getenv("NODE_OPTIONS");
    for (int index = 0; !users && index < count; index++) {
        if (fnmatch("--env-file*", options[index], 0) != 0) continue;
        const char *equals = strchr(options[index], '=');
        if (!equals && index + 1 == count) return;
        if (may_set_node_options(equals ? equals + 1 : options[index + 1])) return;
    }
    char *longer;
    if (asprintf(&longer, "%s %s", option, users ? users : "") < 0) return;
    users_node_options = users ? strdup(users) : NULL;
    node_options_are_ours = setenv("NODE_OPTIONS", longer, 1) == 0;
    free(longer);
}

static void start(int argc, char **argv) {
    const char *place = getenv("TRUESTACK_FOLDER"), *wanted = getenv("TRUESTACK_V8_FLAGS");
    if (!place || *place != '/' || !wanted) return;
    snprintf(folder, sizeof folder, "%s", place);

    void (*set_flags)(int *, char **, bool) =
        dlsym(RTLD_DEFAULT, "_ZN2v82V823SetFlagsFromCommandLineEPiPPcb");
    const char *(*get_version)(void) = dlsym(RTLD_DEFAULT, "_ZN2v82V810GetVersionEv");
    if (!set_flags || !get_version) {
        dlerror(); /* or the program would find our failure there */
        return;
    }
    char version[64];
    snprintf(version, sizeof version, "v8=%s", get_version());
    const char *options[MOST_OPTIONS + 1] = {version};
    char *node_options = getenv("NODE_OPTIONS") ? strdup(getenv("NODE_OPTIONS")) : NULL;
    int count = 1 + user_options(argc, argv, node_options, options + 1);
    if (needs_unchanged_flags(options, count)) {
        free(node_options);
        return;
    }

    make_own_folder();
    /* Never freed: V8 may keep pointers into the flags. */
    char *lines = strdup(wanted);
    for (char *line; (line = strsep(&lines, "\n"));) {
        char *flag = strsep(&line, "\t");
        if (any_matches(line, options, count)) continue;
        if (strcmp(flag, "--no-node-snapshot") == 0) {
            if (strstr(version, "-node.")) lend_node_option(flag, options, count);
            continue;
        }
        if (strcmp(flag, "--no-log-source-code") == 0 && !(logs_scripts = can_log_scripts()))
            continue;
        char *arguments[] = {"", with_folder_alias(flag, version), NULL};
        int left = 2; /* V8 removes the arguments that it knows */
        set_flags(&left, arguments, true);
        if (left > 1 && fnmatch("--perf-prof-path=*", flag, 0) == 0)
            snprintf(stray_jitdump, sizeof stray_jitdump, "./jit-%d.dump", getpid());
        else
            dprintf(report, "%c%s\n", left > 1 ? '-' : '+', flag);
    }
    close(report);
    free(node_options);
}
