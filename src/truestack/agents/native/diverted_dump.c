#include "diverted_dump.h"

#include <fnmatch.h>

#include "side_file.h"

/* No real descriptor is this high. */
enum { DUMP_DESCRIPTOR = INT_MAX - 1, SMALLEST_PAGE = 4096, MOST_PARTS = 8 };

static SideFile jitdump;
static bool is_awaited;
static char dump_pattern[32];
static void (*tell_of_use)(void);

static struct {
    int (*open)(const char *, int, ...), (*mkdir)(const char *, mode_t);
    int (*mkostemp)(char *, int), (*mkostemps)(char *, int, int);
    ssize_t (*write)(int, const void *, size_t), (*writev)(int, const struct iovec *, int);
    void *(*mmap)(void *, size_t, int, int, int, off_t);
    int (*fsync)(int), (*close)(int);
} real;

/* The program may make files through the same imports, and a JIT that is off never makes its dump. */
static bool is_the_dump(const char *path) {
    const char *name = is_awaited && path ? strrchr(path, '/') : NULL;
    if (!name || fnmatch(dump_pattern, name, 0) != 0) return false;
    is_awaited = false;
    if (tell_of_use) tell_of_use();
    return true;
}

static int divert_open(const char *path, int flags, mode_t mode) {
    return flags & O_CREAT && is_the_dump(path) ? DUMP_DESCRIPTOR : real.open(path, flags, mode);
}

static int divert_mkostemp(char *path, int flags) {
    return is_the_dump(path) ? DUMP_DESCRIPTOR : real.mkostemp(path, flags);
}

static int divert_mkostemps(char *path, int suffix_length, int flags) {
    return is_the_dump(path) ? DUMP_DESCRIPTOR : real.mkostemps(path, suffix_length, flags);
}

/* LLVM first makes folders for its dump. */
static int divert_mkdir(const char *path, mode_t mode) {
    return is_awaited && path && strstr(path, "/.debug/jit") ? 0 : real.mkdir(path, mode);
}

static bool is_all_readable(const struct iovec *part) {
    uintptr_t start = (uintptr_t)part->iov_base, end = start + part->iov_len;
    for (uintptr_t page = start & -SMALLEST_PAGE; part->iov_len && page < end; page += SMALLEST_PAGE)
        if (!is_readable(page)) return false;
    return true;
}

/* .NET reports blocks of stubs before their memory can be read. They are written as zeros. */
static ssize_t append_parts(const struct iovec *given, int count) {
    struct iovec parts[MOST_PARTS] = {0};
    size_t size = 0;
    if (tell_of_use) tell_of_use();
    for (int index = 0; index < count; index++) size += given[index].iov_len;
    char *zeros = NULL;
    for (int index = 0; index < count && index < MOST_PARTS; index++) {
        parts[index] = given[index];
        if (is_all_readable(&given[index])) continue;
        if (!zeros) zeros = map_memory(size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        parts[index].iov_base = zeros;
    }
    append_to_side_file(&jitdump, count > MOST_PARTS ? given : parts, count);
    if (zeros) SYSTEM_CALL(SYS_munmap, zeros, size);
    return size;
}

static ssize_t divert_writev(int descriptor, const struct iovec *parts, int count) {
    if (descriptor != DUMP_DESCRIPTOR) return real.writev(descriptor, parts, count);
    return append_parts(parts, count);
}

static ssize_t divert_write(int descriptor, const void *bytes, size_t size) {
    if (descriptor != DUMP_DESCRIPTOR) return real.write(descriptor, bytes, size);
    if (tell_of_use) tell_of_use();
    append_to_side_file(&jitdump, &(struct iovec){(void *)bytes, size}, 1);
    return size;
}

/* The side file has its own marker. */
static void *divert_mmap(void *at, size_t size, int access, int flags, int descriptor, off_t offset) {
    if (descriptor == DUMP_DESCRIPTOR) access = PROT_READ, flags |= MAP_ANONYMOUS, descriptor = -1;
    return real.mmap(at, size, access, flags, descriptor, offset);
}

static int divert_fsync(int descriptor) {
    return descriptor == DUMP_DESCRIPTOR ? 0 : real.fsync(descriptor);
}

static int divert_close(int descriptor) {
    return descriptor == DUMP_DESCRIPTOR ? 0 : real.close(descriptor);
}

/* On these processors, a function with 64 in its name is the same as the one without. */
static bool divert(const Module *writer, const char *name, void *original, void *replacement) {
    char with_64[16];
    snprintf(with_64, sizeof with_64, "%s64", name);
    Redirection both[] = {{name, replacement}, {with_64, replacement}};
    return (*(void **)original = find_symbol(name)) && redirect_imports(writer, both, COUNT(both));
}

#define DIVERT(name) divert(writer, #name, &real.name, divert_##name)

bool divert_jitdump(const Module *writer, void (*on_use)(void)) {
    static bool was_tried;
    if (__atomic_exchange_n(&was_tried, true, __ATOMIC_SEQ_CST)) return false;
    if (!DIVERT(open) || !DIVERT(write) || !DIVERT(mmap) || !DIVERT(close)) return false;
    /* Not every writer imports these. */
    DIVERT(mkostemp), DIVERT(mkostemps), DIVERT(writev), DIVERT(fsync);
    if (symbol_in(writer, "LLVMCreatePerfJITEventListener")) DIVERT(mkdir);
    char name[32];
    int pid = SYSTEM_CALL(SYS_getpid);
    snprintf(name, sizeof name, "jit-%d.dump", pid);
    /* Bun puts a thread's id before the pid. */
    snprintf(dump_pattern, sizeof dump_pattern, "/jit-*%d*", pid);
    tell_of_use = on_use;
    return is_awaited = create_side_file(&jitdump, name);
}
