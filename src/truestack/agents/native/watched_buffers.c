/* The sampled buffers of the whole process, by the address of their contents.
 *
 * One is freed by whichever thread sweeps or owns it last. That thread tells the ring of the one
 * that made it, which may be idle. If there is no room, the free waits in the maker's watch.
 */
#include "allocations.h"

enum { BUCKET_BITS = 16 };

typedef struct Buffer {
    /* In its bucket, and then among its watch's freed ones. */
    struct Buffer *next;
    BufferWatch *watch;
    const void *contents;
    uint32_t id;
    uint64_t freed_at;
} Buffer;

struct BufferWatch {
    Ring *ring;
    Buffer *freed;
    /* Those that are alive or in `freed`. */
    size_t count;
};

/* Guards the buckets and the watches. A list may be seen to be empty without it. */
static bool is_locked;
static Buffer *buckets[1 << BUCKET_BITS];

static void lock(void) {
    while (__atomic_exchange_n(&is_locked, true, __ATOMIC_ACQUIRE)) SYSTEM_CALL(SYS_sched_yield);
}

static void unlock(void) { __atomic_store_n(&is_locked, false, __ATOMIC_RELEASE); }

static bool is_empty(Buffer **list) { return !__atomic_load_n(list, __ATOMIC_RELAXED); }

static void push(Buffer **list, Buffer *buffer) {
    buffer->next = *list;
    __atomic_store_n(list, buffer, __ATOMIC_RELAXED);
}

static Buffer *pop(Buffer **list) {
    Buffer *buffer = *list;
    __atomic_store_n(list, buffer->next, __ATOMIC_RELAXED);
    return buffer;
}

static Buffer **bucket_of(const void *contents) {
    return &buckets[(uintptr_t)contents * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

BufferWatch *open_buffer_watch(void) {
    BufferWatch *watch = calloc(1, sizeof *watch);
    if (watch) watch->ring = hooked.ring;
    return watch;
}

void watch_buffer(BufferWatch *watch, uint32_t id, const void *contents) {
    if (!id) return;
    Buffer *buffer = calloc(1, sizeof *buffer);
    /* Better to miss a leak than to report one that is none. */
    if (!buffer) return (void)record_freed(id, monotonic_ns());
    *buffer = (Buffer){.watch = watch, .contents = contents, .id = id};
    lock();
    watch->count++;
    push(bucket_of(contents), buffer);
    unlock();
}

void note_buffer_freed(const void *contents) {
    Buffer **link = bucket_of(contents);
    if (is_empty(link)) return;
    lock();
    while (*link && (*link)->contents != contents) link = &(*link)->next;
    Buffer *buffer = *link ? pop(link) : NULL;
    if (buffer) {
        BufferWatch *watch = buffer->watch;
        buffer->freed_at = monotonic_ns();
        if (write_as_guest(watch->ring, (Record){RECORD_FREED, 0, buffer->id, .time = buffer->freed_at}))
            watch->count--;
        else
            push(&watch->freed, buffer), buffer = NULL;
    }
    unlock();
    free(buffer);
}

bool write_buffer_frees(BufferWatch *watch) {
    while (!is_empty(&watch->freed)) {
        lock();
        Buffer *buffer = watch->freed;
        bool is_written = record_freed(buffer->id, buffer->freed_at);
        if (is_written) pop(&watch->freed), watch->count--;
        unlock();
        if (!is_written) return false;
        free(buffer);
    }
    return true;
}

bool has_watched_buffers(const BufferWatch *watch) {
    lock();
    bool has_any = watch->count;
    unlock();
    return has_any;
}

void close_buffer_watch(BufferWatch *watch) {
    lock();
    for (size_t index = 0; watch->count && index < COUNT(buckets); index++)
        for (Buffer **link = &buckets[index]; *link;)
            if ((*link)->watch == watch) push(&watch->freed, pop(link));
            else link = &(*link)->next;
    unlock();
    while (watch->freed) free(pop(&watch->freed));
    free(watch);
}
