/* Stands between V8 and the C library for the files that our flags name.
 *
 * V8 aborts, or prints its log on stdout, when it cannot open one of them. So they are streams that
 * need no new descriptor and never fail. Only the calls of V8's own module come here.
 */
#include "v8.h"

#include <stdio_ext.h>

#include "node.h"

/* V8 takes a stream only if fstat calls its descriptor a regular file. No real one is this high. */
enum { STREAMS_DESCRIPTOR = INT_MAX };

/* Deoptimizer::TraceDeoptBegin, in src/deoptimizer/deoptimizer.cc */
#define DEOPT_TRACE "[bailout ("

bool v8_has_started;

static SideFile jitdump;
static char jitdump_name[32];
/* Each is set from the call that makes it until V8's next call, which is about it. */
static __thread FILE *new_stream;
static __thread bool has_new_jitdump;

static struct {
    FILE *(*fopen)(const char *, const char *), *(*fdopen)(int, const char *);
    int (*open)(const char *, int, ...), (*fileno)(FILE *);
    int (*fstat)(int, struct stat *), (*old_fstat)(int, int, struct stat *);
    void (*unlist)(FILE *);
} real;

static bool is_ours(const char *path) { return path && starts_with(path, V8_FOLDER "/"); }

/* V8 opens the stream anew for each trace. Those that the user asked for, perhaps since the start,
 * belong on stdout. */
static ssize_t write_traces(void *cookie, const char *bytes, size_t size) {
    bool is_deopt = size > strlen(DEOPT_TRACE) && starts_with(bytes, DEOPT_TRACE);
    if (is_deopt ? is_flag_on("trace_deopt")
                 : is_any_flag_switched_on("trace_") || is_any_flag_switched_on("print_")) {
        fwrite(bytes, 1, size, stdout);
        fflush(stdout);
    }
    return size;
}

static FILE *open_stream(const char *path, const char *mode) {
    if (*mode == 'w' || is_ours(path)) v8_has_started = true, hook_new_isolate();
    if (!is_ours(path)) return real.fopen(path, mode);
    if (strcmp(path, V8_FOLDER "/traces") == 0)
        return new_stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_traces});
    /* V8 writes a character at a time, under a lock of its own. The stream's can go once it is off
     * glibc's list, through which fflush(NULL) would reach it from other threads. */
    if ((new_stream = open_log_stream()) && real.unlist) {
        real.unlist(new_stream);
        __fsetlocking(new_stream, FSETLOCKING_BYCALLER);
    }
    return new_stream;
}

static int descriptor_of(FILE *stream) {
    bool is_new = stream && stream == new_stream;
    new_stream = NULL;
    return is_new ? STREAMS_DESCRIPTOR : real.fileno(stream);
}

static int status_of(int descriptor, struct stat *status) {
    if (descriptor != STREAMS_DESCRIPTOR) return real.fstat(descriptor, status);
    *status = (struct stat){.st_mode = S_IFREG};
    return 0;
}

/* What a program calls that was built against glibc before 2.33. Later ones hide it from us. */
static int old_status_of(int layout, int descriptor, struct stat *status) {
    if (descriptor == STREAMS_DESCRIPTOR || !real.old_fstat) return status_of(descriptor, status);
    return real.old_fstat(layout, descriptor, status);
}

static bool is_our_jitdump(const char *path, int flags) {
    if (!jitdump.creator || !path || !(flags & O_CREAT)) return false;
    /* A file in the current folder may be the program's. libuv opens all with O_CLOEXEC, and V8 does
     * not. V8 opens its dump again after a time without isolates, as when it builds a snapshot. */
    const char *folder = flags & O_CLOEXEC || is_ours(path) ? V8_FOLDER "/" : "./";
    return starts_with(path, folder) && strcmp(path + strlen(folder), jitdump_name) == 0;
}

/* V8 maps the descriptor, as a marker, and makes a stream of it. */
static int open_descriptor(const char *path, int flags, mode_t mode) {
    if (!is_our_jitdump(path, flags)) return real.open(path, flags, mode);
    return (has_new_jitdump = is_held(&jitdump)) ? jitdump.descriptor : -1;
}

static FILE *stream_of(int descriptor, const char *mode) {
    bool is_jitdump = has_new_jitdump && descriptor == jitdump.descriptor;
    has_new_jitdump = false;
    return is_jitdump ? open_dump_stream(&jitdump) : real.fdopen(descriptor, mode);
}

bool create_v8_jitdump(void) {
    snprintf(jitdump_name, sizeof jitdump_name, "jit-%d.dump", (int)SYSTEM_CALL(SYS_getpid));
    return create_side_file(&jitdump, jitdump_name);
}

/* On these processors, a function with 64 in its name is the same as the one without. */
static int redirect(const Module *v8, const char *name, void *replacement) {
    char with_64[16];
    snprintf(with_64, sizeof with_64, "%s64", name);
    return redirect_imports(v8, (Redirection[]){{name, replacement}, {with_64, replacement}}, 2);
}

bool redirect_v8_files(const Module *v8) {
    real.fopen = next_symbol("fopen"), real.fdopen = next_symbol("fdopen");
    real.open = next_symbol("open"), real.fileno = next_symbol("fileno");
    real.fstat = next_symbol("fstat"), real.old_fstat = next_symbol("__fxstat");
    real.unlist = next_symbol("_IO_un_link");
    if (!real.fopen || !real.fdopen || !real.open || !real.fileno || (!real.fstat && !real.old_fstat))
        return false;
    int status_calls = redirect(v8, "__fxstat", old_status_of) + redirect(v8, "fstat", status_of);
    return status_calls && redirect(v8, "fileno", descriptor_of) &&
           redirect(v8, "fdopen", stream_of) && redirect(v8, "open", open_descriptor) &&
           redirect(v8, "fopen", open_stream);
}
