/* The stream for V8's jitdump, which keeps only the loads. The lines, which V8 gets wrong and the
 * recorder never reads, are two thirds of the dump.
 */
#include "v8.h"

enum { DUMP_HEADER_BYTES = 40, RECORD_LOAD = 0, KEPT_BYTES = 1 << 14 };

typedef struct {
    const SideFile *file;
    /* Of the current record. Once it has ended, `start` collects the id and length of the next. */
    size_t left, start_size;
    bool is_kept;
    uint32_t start[2];
    size_t kept_size;
    char kept[KEPT_BYTES];
} Dump;

/* V8 has one for all isolates, and closes it with the last of them. */
static FILE *dump_stream;

static void write_kept(Dump *dump, const void *more, size_t more_size) {
    struct iovec parts[] = {{dump->kept, dump->kept_size}, {(void *)more, more_size}};
    if (dump->kept_size + more_size) append_to_side_file(dump->file, parts, COUNT(parts));
    dump->kept_size = 0;
}

static void keep(Dump *dump, const void *bytes, size_t size) {
    if (dump->kept_size + size > sizeof dump->kept) {
        write_kept(dump, bytes, size);
    } else {
        memcpy(dump->kept + dump->kept_size, bytes, size);
        dump->kept_size += size;
    }
}

static ssize_t write_dump(void *cookie, const char *bytes, size_t size) {
    Dump *dump = cookie;
    for (const char *end = bytes + size; bytes < end;) {
        if (dump->left) {
            size_t part = dump->left < (size_t)(end - bytes) ? dump->left : (size_t)(end - bytes);
            if (dump->is_kept) keep(dump, bytes, part);
            dump->left -= part;
            bytes += part;
            continue;
        }
        ((char *)dump->start)[dump->start_size++] = *bytes++;
        if (dump->start_size < sizeof dump->start) continue;
        dump->start_size = 0;
        dump->left = dump->start[1] - sizeof dump->start;
        dump->is_kept = dump->start[0] == RECORD_LOAD;
        if (dump->is_kept) keep(dump, dump->start, sizeof dump->start);
    }
    write_kept(dump, NULL, 0);
    return size;
}

static int close_dump(void *cookie) {
    dump_stream = NULL;
    free(cookie);
    return 0;
}

FILE *open_dump_stream(const SideFile *file) {
    static bool has_header;
    Dump *dump = calloc(1, sizeof *dump);
    if (!dump) return NULL;
    dump->file = file;
    dump->left = DUMP_HEADER_BYTES;
    dump->is_kept = !has_header;
    has_header = true;
    cookie_io_functions_t functions = {.write = write_dump, .close = close_dump};
    return dump_stream = fopencookie(dump, "w", functions);
}

void flush_dump_stream(void) {
    if (dump_stream) fflush(dump_stream);
}
