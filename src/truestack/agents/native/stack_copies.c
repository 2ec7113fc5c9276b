/* Copies a thread's registers and stack from within, for the recorder's ordinary walk.
 *
 * The recorder keeps an image of the stack, and so do we. Only blocks that differ are sent, which
 * in a loop are few, so even a deep stack is whole.
 */
#include "allocations.h"

#include <pthread.h>

/* As in pipeline/hooks/allocations/stack_images.py. */
enum { DEEPEST = 8 << 20, BLOCK_SIZE = 32 };

typedef struct __attribute__((packed)) {
    /* Counted from the start of the image, which ends at the top of the stack. */
    uint32_t index;
    char bytes[BLOCK_SIZE];
} Block;

typedef struct {
    /* As perf's sample_regs_user, followed by those registers. */
    uint64_t mask, values[14];
} Registers;

/* Not on the stack, which may be nearly full. Pages that are never touched take no memory. */
typedef struct {
    char image[DEEPEST];
    Block changed[LARGEST_PAYLOAD / sizeof(Block)];
} Room;

static __thread struct {
    Room *room;
    uintptr_t bottom, top;
} stack __attribute__((tls_model("initial-exec")));

bool open_stack_copies(void) {
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return false;
    bool is_known = pthread_attr_getstack(&attributes, &bottom, &size) == 0;
    pthread_attr_destroy(&attributes);
    if (!is_known) return false;
    stack.top = ((uintptr_t)bottom + size) / BLOCK_SIZE * BLOCK_SIZE;
    stack.bottom = size > DEEPEST ? stack.top - DEEPEST : (uintptr_t)bottom + BLOCK_SIZE;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    stack.room = (Room *)map_memory(sizeof(Room), PROT_READ | PROT_WRITE, flags, -1, 0);
    return stack.room;
}

void close_stack_copies(void) {
    if (stack.room) SYSTEM_CALL(SYS_munmap, stack.room, sizeof(Room));
    stack.room = NULL;
}

bool is_in_stack(const void *words, size_t count) {
    uintptr_t start = (uintptr_t)words, own = (uintptr_t)__builtin_frame_address(0);
    return stack.bottom <= own && own < start && start % sizeof(void *) == 0 &&
           start <= stack.top - count * sizeof(void *);
}

static bool send_blocks(size_t count) {
    Room *room = stack.room;
    Record record = {RECORD_STACK_BLOCKS, count * sizeof(Block)};
    if (is_crowded(hooked.ring) || !write_record(hooked.ring, record, room->changed)) return false;
    for (Block *block = room->changed; block < room->changed + count; block++)
        memcpy(room->image + block->index * BLOCK_SIZE, block->bytes, BLOCK_SIZE);
    return true;
}

static __attribute__((noinline)) bool send_changes(uintptr_t sp) {
    Room *room = stack.room;
    const char *start = (const char *)(stack.top - DEEPEST);
    size_t count = 0;
    for (size_t at = (sp - (uintptr_t)start) / BLOCK_SIZE * BLOCK_SIZE; at < DEEPEST; at += BLOCK_SIZE) {
        const uint64_t *now = (const uint64_t *)(start + at), *was = (uint64_t *)(room->image + at);
        if (!((now[0] ^ was[0]) | (now[1] ^ was[1]) | (now[2] ^ was[2]) | (now[3] ^ was[3]))) continue;
        room->changed[count].index = at / BLOCK_SIZE;
        memcpy(room->changed[count].bytes, now, BLOCK_SIZE);
        if (++count < COUNT(room->changed)) continue;
        if (!send_blocks(count)) return false;
        count = 0;
    }
    return !count || send_blocks(count);
}

/* The walk starts in this function, whose frame stays as it is while it is copied. */
__attribute__((noinline)) long write_with_stack(Record record) {
    Registers registers;
    uint64_t *values = registers.values;
#if defined(__x86_64__)
    enum { KEPT = 8, SP = 2 };
    registers.mask = 1 << 1 | 7 << 6 | 15 << 20;
    __asm__ volatile("mov %%rbx, (%0); mov %%rbp, 8(%0); mov %%rsp, 16(%0);"
                     "lea 0(%%rip), %%rax; mov %%rax, 24(%0);"
                     "mov %%r12, 32(%0); mov %%r13, 40(%0); mov %%r14, 48(%0); mov %%r15, 56(%0)"
                     :
                     : "r"(values)
                     : "rax", "memory");
#else
    enum { KEPT = 14, SP = 12 };
    registers.mask = UINT64_C(0x3fff) << 19;
    __asm__ volatile("stp x19, x20, [%0]; stp x21, x22, [%0, 16]; stp x23, x24, [%0, 32];"
                     "stp x25, x26, [%0, 48]; stp x27, x28, [%0, 64]; stp x29, x30, [%0, 80];"
                     "mov x16, sp; adr x17, .; stp x16, x17, [%0, 96]"
                     :
                     : "r"(values)
                     : "x16", "x17", "memory");
#endif
    uintptr_t sp = values[SP];
    record.b = stack.bottom <= sp && sp < stack.top ? stack.top - sp : 0;
    record.payload_size = (1 + KEPT) * sizeof *values;
    if (is_crowded(hooked.ring) || (record.b && !send_changes(sp))) return -1;
    return write_record(hooked.ring, record, &registers) ? (long)record.b : -1;
}
