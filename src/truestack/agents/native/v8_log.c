/* The streams for V8's logs. They all end in the journal, and add the script-source lines in V8's stead.
 *
 * The journal is a row of frames: the size of the text and the number of the log, in four bytes each,
 * then the text. Log 0 has lines for the recorder; runtimes/v8/journal.py reads them. So a worker needs
 * no descriptor, folder or privilege of its own.
 *
 * V8 takes 40 ns for each character of a script, which is a tenth of a short run of a large program.
 * It flushes after each message, and follows the code-creation line, which ends with the function's
 * address, with a code-source-info line, which starts with the code's address and the script's id.
 *
 * Nothing tells of a script's death. So after many scripts the log forgets which it has written, and
 * says so; it then repeats those that get more code, and the recorder can drop the rest.
 */
#include "v8.h"

enum { LOG_BUFFER_BYTES = 1 << 16, LONGEST_ESCAPE = 6, MOST_SCRIPTS = 1 << 28, FOR_RECORDER = 0 };
enum {
    /* A new script counts once, and once more for every so many characters. */
    SCRIPTS_REMEMBERED = 1 << 13,
    CHARACTERS_AS_ONE_SCRIPT = 1 << 13,
    /* In characters, as in journal.py. These are too costly to repeat. */
    LARGE_SCRIPT = 1 << 20,
    MOST_LARGE_SCRIPTS = 256,
};

typedef struct {
    uint32_t number;
    bool inside_line, is_past_builtins;
    unsigned char *logged; /* a bit for each script id */
    size_t logged_size, pending_size, characters, remembered, large_count;
    unsigned long highest_id, highest_forgotten;
    uint32_t large[MOST_LARGE_SCRIPTS];
    char pending[LOG_BUFFER_BYTES], stream_buffer[LOG_BUFFER_BYTES];
} Log;

static SideFile journal;

/* What this thread has just logged the creation of. */
static __thread uintptr_t created_code, created_for;

bool create_v8_journal(void) { return create_side_file(&journal, "truestack-v8-journal"); }

static void write_frame(uint32_t log_number, const char *text, uint32_t size) {
    uint32_t header[] = {size, log_number};
    struct iovec parts[] = {{header, sizeof header}, {(void *)text, size}};
    if (size) append_to_side_file(&journal, parts, COUNT(parts));
}

void note_in_journal(const char *word, const char *text) {
    char line[256];
    snprintf(line, sizeof line, "%s %s", word, text);
    write_frame(FOR_RECORDER, line, strlen(line));
}

static void note_log(const char *word, const Log *log) {
    char text[64];
    snprintf(text, sizeof text, "%u %llu", log->number, (unsigned long long)monotonic_ns());
    note_in_journal(word, text);
}

static void flush_pending(Log *log) {
    write_frame(log->number, log->pending, log->pending_size);
    log->pending_size = 0;
}

static void append(Log *log, const char *bytes, size_t size) {
    for (size_t part; size; bytes += part, size -= part) {
        part = size < sizeof log->pending ? size : sizeof log->pending;
        if (log->pending_size + part > sizeof log->pending) flush_pending(log);
        memcpy(log->pending + log->pending_size, bytes, part);
        log->pending_size += part;
    }
}

static void append_escaped(void *context, const void *characters, size_t count, int width) {
    Log *log = context;
    log->characters += count;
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

static void log_script(Log *log, unsigned long id, Tagged script) {
    if (!read_script_text(script, NULL, NULL)) return;
    flush_pending(log);
    log->pending_size = sprintf(log->pending, "script-source,%lu,", id);
    if (!read_script_name(script, append_escaped, log)) append(log, "<unknown>", strlen("<unknown>"));
    append(log, ",", 1);
    log->characters = 0;
    read_script_text(script, append_escaped, log);
    append(log, "\n", 1);

    if (id > log->highest_id) log->highest_id = id;
    if (log->characters >= LARGE_SCRIPT && log->large_count < MOST_LARGE_SCRIPTS)
        log->large[log->large_count++] = id;
    else if (id > log->highest_forgotten) /* or repeats would cause more repeats */
        log->remembered += 1 + log->characters / CHARACTERS_AS_ONE_SCRIPT;
}

static void forget_scripts(Log *log) {
    flush_pending(log);
    note_log("forgot", log);
    memset(log->logged, 0, log->logged_size);
    for (size_t index = 0; index < log->large_count; index++)
        log->logged[log->large[index] / 8] |= 1 << log->large[index] % 8;
    log->remembered = 0;
    log->highest_forgotten = log->highest_id;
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

static bool is_line_of(const char *message, size_t size, const char *prefix) {
    return size > strlen(prefix) && memcmp(message, prefix, strlen(prefix)) == 0;
}

static uintptr_t take_address(const char **text) {
    if (!starts_with(*text, ",0x")) return 0;
    *text += strlen(",0x");
    return take_number(text, 16);
}

/* code-creation,tag,kind,time,code,size,name,function,tier */
static void note_creation(const char *message, size_t size) {
    const char *code = memmem(message, size, ",0x", 3), *tier = memrchr(message, ',', size);
    const char *function = memrchr(message, ',', tier - message);
    if (!code || !function || function <= code) return;
    created_code = take_address(&code);
    created_for = take_address(&function);
}

/* code-source-info,code,script,... */
static void log_script_if_new(Log *log, const char *message, uintptr_t code, uintptr_t function) {
    const char *field = message + strlen("code-source-info");
    if (take_address(&field) != code || *field++ != ',') return;
    unsigned long id = take_number(&field, 10);
    Tagged script = script_of(function);
    if (script && is_first_sight(log, id)) log_script(log, id, script);
}

/* Whether more is sure to be logged before the code of this line runs. One system call serves all. */
static bool can_wait(Log *log, const char *message, size_t size) {
    if (!is_line_of(message, size, "code-creation,")) return false;
    if (!is_line_of(message, size, "code-creation,Builtin,") &&
        !is_line_of(message, size, "code-creation,BytecodeHandler,"))
        log->is_past_builtins = true;
    /* Bytecode and baseline code have a code-source-info line. Contexts follow the builtins. */
    char tier = message[size - 2];
    return !log->is_past_builtins || (created_for && (tier == '~' || tier == '^'));
}

static ssize_t write_log(void *cookie, const char *message, size_t size) {
    if (!size) return 0;
    Log *log = cookie;
    bool is_start = !log->inside_line;
    uintptr_t code = created_code, function = created_for;
    /* Only a message that fills the buffer comes in parts. */
    log->inside_line = size >= LOG_BUFFER_BYTES / 2 || message[size - 1] != '\n';
    created_for = 0;
    if (is_start && !log->inside_line && is_line_of(message, size, "code-creation,")) {
        note_creation(message, size);
        /* Optimized code is the likeliest to be running when a kill takes the dump's buffer. */
        const char *tier = message + size - strlen("*'\n");
        if (memchr(tier, '*', 2) || memchr(tier, '+', 2)) flush_dump_stream();
    } else if (is_start && function && is_heap_layout_known() &&
               is_line_of(message, size, "code-source-info,")) {
        log_script_if_new(log, message, code, function);
    }
    append(log, message, size);
    if (!is_start || !can_wait(log, message, size)) flush_pending(log);
    if (log->remembered >= SCRIPTS_REMEMBERED && !log->inside_line) forget_scripts(log);
    return size;
}

static int close_log(void *cookie) {
    Log *log = cookie;
    flush_pending(log);
    note_log("closed", log);
    free(log->logged);
    free(log);
    return 0;
}

FILE *open_log_stream(void) {
    static uint32_t last_number;
    Log *log = calloc(1, sizeof *log);
    cookie_io_functions_t functions = {.write = write_log, .close = close_log};
    FILE *stream = log ? fopencookie(log, "w", functions) : NULL;
    if (!stream) return NULL;
    log->number = __atomic_add_fetch(&last_number, 1, __ATOMIC_RELAXED);
    note_log("opened", log);
    setvbuf(stream, log->stream_buffer, _IOFBF, sizeof log->stream_buffer);
    return stream;
}
