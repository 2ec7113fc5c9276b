/* Makes a copy of one small stub for each Python function, and lists the copies in a perf map.
 * No address is used twice, so no name can go stale.
 */
#include "python.h"

#include "notices.h"
#include "side_file.h"

/* runtimes/cpython/trampolines.py knows these by their sizes. */
#if defined(__x86_64__)
/* endbr64; push rbp; mov rbp, rsp; call rcx; pop rbp; ret */
static const uint8_t STUB[] = {0xF3, 0x0F, 0x1E, 0xFA, 0x55, 0x48, 0x89, 0xE5, 0xFF, 0xD1, 0x5D, 0xC3};
#else
/* stp x29, x30, [sp, -16]!; mov x29, sp; blr x3; ldp x29, x30, [sp], 16; ret */
static const uint32_t STUB[] = {0xA9BF7BFD, 0x910003FD, 0xD63F0060, 0xA8C17BFD, 0xD65F03C0};
#endif

enum {
    SLOT_BYTES = (sizeof STUB + 15) / 16 * 16,
    ARENA_BYTES = 1 << 16,
    LONGEST_NAME = 1000,
    LARGEST_MAP = 16 << 20,
};

static char *next_slot, *arena_end;
static SideFile file;
/* The whole map, for a fork and for a daemon that has closed our descriptor. Each gets a new file. */
static char *map;
static size_t map_size, map_capacity;

static bool fill_new_arena(void) {
    char *arena = map_memory(ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t at = 0; arena && at < ARENA_BYTES; at += SLOT_BYTES)
        memcpy(arena + at, STUB, sizeof STUB);
    /* The kernel makes the instruction cache coherent when a page first becomes executable. */
    if (!arena || SYSTEM_CALL(SYS_mprotect, arena, ARENA_BYTES, PROT_READ | PROT_EXEC) < 0) {
        if (arena) SYSTEM_CALL(SYS_munmap, arena, ARENA_BYTES);
        return post_notice(PYTHON_NO_CODE_MEMORY), false;
    }
    next_slot = arena, arena_end = arena + ARENA_BYTES;
    return true;
}

static bool make_room_for_line(void) {
    if (map_size + 3 * LONGEST_NAME <= map_capacity) return true;
    size_t capacity = map_capacity ? 2 * map_capacity : ARENA_BYTES;
    char *larger = capacity <= LARGEST_MAP ? realloc(map, capacity) : NULL;
    if (!larger) return post_notice(PYTHON_TOO_MANY_FUNCTIONS), false;
    map = larger, map_capacity = capacity;
    return true;
}

Trampoline *new_trampoline(const char *function, const char *source) {
    if ((next_slot == arena_end && !fill_new_arena()) || !make_room_for_line()) return NULL;
    char *line = map + map_size;
    size_t size = sprintf(line, "%lx %zx py::%.*s:%.*s\n", (unsigned long)next_slot, sizeof STUB,
                          LONGEST_NAME, function, LONGEST_NAME, source);
    for (char *end; (end = memchr(line, '\n', size - 1));) *end = ' ';

    char *unwritten = line;
    if (!is_held(&file)) {
        release_side_file(&file);
        if (!create_side_file(&file, "truestack-perf-map")) return NULL;
        unwritten = map;
    }
    if (!append_to_side_file(&file, &(struct iovec){unwritten, line + size - unwritten}, 1))
        return NULL;
    map_size += size, next_slot += SLOT_BYTES;
    return (Trampoline *)(next_slot - SLOT_BYTES);
}
