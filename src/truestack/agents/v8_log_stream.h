/* The stream for V8's log, which adds the script-source lines in V8's stead.
 *
 * V8 takes 40 ns for each character of a script, which is a tenth of a short run of a large program.
 * It flushes after each message, and follows the code-creation line, which ends with the function's
 * address, with a code-source-info line, which starts with the code's address and the script's id.
 */
#include <inttypes.h>

#include "v8_dump_stream.h"
#include "v8_strings.h"

enum { LOG_BUFFER_BYTES = 1 << 16, LONGEST_ESCAPE = 6, MOST_SCRIPTS = 1 << 28 };

typedef struct {
    int descriptor;
    bool inside_line;
    unsigned char *logged; /* a bit for each script id */
    size_t logged_size, pending_size;
    char pending[LOG_BUFFER_BYTES], stream_buffer[LOG_BUFFER_BYTES];
} Log;

/* What this thread has just logged the creation of. */
static __thread Tagged created_code, created_for;

static void flush_pending(Log *log) {
    write_all(log->descriptor, log->pending, log->pending_size);
    log->pending_size = 0;
}

static void append(Log *log, const char *bytes, size_t size) {
    if (log->pending_size + size > sizeof log->pending) flush_pending(log);
    if (size > sizeof log->pending) {
        write_all(log->descriptor, bytes, size);
    } else {
        memcpy(log->pending + log->pending_size, bytes, size);
        log->pending_size += size;
    }
}

static void append_escaped(void *context, const void *characters, size_t count, int width) {
    Log *log = context;
    for (size_t index = 0; index < count; index++) {
        unsigned unit = width == 1 ? ((const uint8_t *)characters)[index]
                                   : ((const uint16_t *)characters)[index];
        if (log->pending_size + 2 * LONGEST_ESCAPE > sizeof log->pending) flush_pending(log);
        char *end = log->pending + log->pending_size;
        if (unit >= ' ' && unit <= '~' && unit != ',' && unit != '\\') {
            *end++ = unit;
        } else if (unit == '\n' || unit == '\\') {
            *end++ = '\\';
            *end++ = unit == '\n' ? 'n' : '\\';
        } else {
            const char *digits = unit == ',' ? "0123456789ABCDEF" : "0123456789abcdef";
            *end++ = '\\';
            *end++ = unit > 0xFF ? 'u' : 'x';
            for (int shift = unit > 0xFF ? 12 : 4; shift >= 0; shift -= 4)
                *end++ = digits[unit >> shift & 15];
        }
        log->pending_size = end - log->pending;
    }
}

static bool is_readable(Tagged string) {
    return is_string(string) && read_string(string, 0, length_of(string), 0, NULL, NULL);
}

static void log_script(Log *log, unsigned long id, Tagged script) {
    Tagged name = field(script, heap.name), source = field(script, heap.source);
    if (!is_readable(source)) return;
    flush_pending(log);
    log->pending_size = sprintf(log->pending, "script-source,%lu,", id);
    if (is_readable(name))
        read_string(name, 0, length_of(name), 0, append_escaped, log);
    else
        append_escaped(log, "<unknown>", strlen("<unknown>"), 1);
    log->pending[log->pending_size++] = ',';
    read_string(source, 0, length_of(source), 0, append_escaped, log);
    log->pending[log->pending_size++] = '\n';
}

static bool is_first_sight(Log *log, unsigned long id) {
    if (id >= MOST_SCRIPTS) return false;
    if (id / 8 >= log->logged_size) {
        size_t size = id / 4 + 1024;
        unsigned char *larger = realloc(log->logged, size);
        if (!larger) return false;
        memset(larger + log->logged_size, 0, size - log->logged_size);
        log->logged = larger;
        log->logged_size = size;
    }
    bool is_new = !(log->logged[id / 8] >> id % 8 & 1);
    log->logged[id / 8] |= 1 << id % 8;
    return is_new;
}

static bool starts_with(const char *message, size_t size, const char *prefix) {
    return size > strlen(prefix) && memcmp(message, prefix, strlen(prefix)) == 0;
}

/* code-creation,tag,kind,time,code,size,name,function,tier */
static void note_creation(const char *message, size_t size) {
    const char *code = memmem(message, size, ",0x", 3), *tier = memrchr(message, ',', size);
    const char *function = memrchr(message, ',', tier - message);
    if (!code || !function || function <= code) return;
    created_code = strtoumax(code + 1, NULL, 16);
    created_for = strtoumax(function + 1, NULL, 16);
}

static ssize_t write_log(void *cookie, const char *message, size_t size) {
    Log *log = cookie;
    bool is_start = !log->inside_line;
    Tagged code = created_code, function = created_for;
    /* Only a message that is longer than the buffer comes in parts. */
    log->inside_line = size >= LOG_BUFFER_BYTES || (size && message[size - 1] != '\n');
    created_for = 0;
    if (is_start && !log->inside_line && starts_with(message, size, "code-creation,")) {
        note_creation(message, size);
        /* Optimized code is the likeliest to be running when a kill takes the dump's buffer. */
        const char *tier = message + size - strlen("*'\n");
        if (dump_stream && (memchr(tier, '*', 2) || memchr(tier, '+', 2))) fflush(dump_stream);
    } else if (is_start && function && starts_with(message, size, "code-source-info,")) {
        char *rest;
        bool is_same_code = strtoumax(message + strlen("code-source-info,"), &rest, 16) == code;
        unsigned long id = strtoul(rest + 1, NULL, 10);
        Tagged script = is_same_code ? script_of(function | HEAP_TAG) : 0;
        if (script && is_first_sight(log, id)) log_script(log, id, script);
    }
    append(log, message, size);
    /* Bytecode's second line is sure to follow before it runs, so one system call serves both. */
    if (!created_for || message[size - 2] != '~') flush_pending(log);
    return size;
}

static int close_log(void *cookie) {
    Log *log = cookie;
    int descriptor = log->descriptor;
    flush_pending(log);
    free(log->logged);
    free(log);
    return close(descriptor);
}

static bool can_log_scripts(void) {
#ifdef __GLIBC__
    return learn_heap_layout();
#else
    return false; /* no other C library lets such a stream have a descriptor */
#endif
}

static FILE *open_log_stream(int descriptor) {
    Log *log = calloc(1, sizeof *log);
    cookie_io_functions_t functions = {.write = write_log, .close = close_log};
    FILE *stream = log ? fopencookie(log, "w", functions) : NULL;
    if (!stream) return NULL;
    log->descriptor = descriptor;
    setvbuf(stream, log->stream_buffer, _IOFBF, sizeof log->stream_buffer);
#ifdef __GLIBC__
    stream->_fileno = descriptor; /* V8 makes sure, through it, that this is a regular file */
#endif
    return stream;
}
