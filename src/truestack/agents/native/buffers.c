/* Samples the contents of Buffers and ArrayBuffers, which lie outside V8's heap.
 *
 * V8 and Node get that memory from the isolate's ArrayBuffer::Allocator. We give that object a copy
 * of its table of methods, with three of ours in it. The copy stays for good, since a transferred
 * buffer keeps its allocator after its worker has ended.
 */
#include "allocations.h"

typedef struct Allocator Allocator;

/* Those of v8::ArrayBuffer::Allocator, in include/v8-array-buffer.h, as Node overrides them. */
typedef struct {
    void *destructors[2];
    void *(*allocate)(Allocator *, size_t), *(*allocate_uninitialized)(Allocator *, size_t);
    void (*free)(Allocator *, void *, size_t);
    /* More than any version has. */
    void *others[16];
} Methods;

/* By the Itanium C++ ABI. */
typedef struct {
    void *offset_to_top, *type;
    Methods methods;
} Table;

struct Allocator {
    const Methods *methods;
};

static Allocator *(*allocator_of)(void *isolate);
/* NULL unless they are laid out as above. */
static const Methods *nodes;
static Table ours;

static __thread struct {
    /* NULL unless this thread samples. */
    BufferWatch *watch;
    int64_t bytes_to_sample;
} own __attribute__((tls_model("initial-exec")));

/* Samples are points among the bytes allocated. Uneven gaps fall into step with no loop. A buffer
 * that is sure to hold a point weighs just what it is. */
static uint64_t weight_of(size_t size) {
    if (size >= BYTES_BETWEEN_SAMPLES) return size;
    uint64_t weight = 0;
    for (own.bytes_to_sample -= size; own.bytes_to_sample < 0; weight += BYTES_BETWEEN_SAMPLES)
        own.bytes_to_sample += (0.5 + random_fraction()) * BYTES_BETWEEN_SAMPLES;
    return weight;
}

static void *sampled(void *contents, size_t size) {
    uint64_t weight = contents && own.watch ? weight_of(size) : 0;
    if (weight) {
        write_buffer_frees(own.watch);
        watch_buffer(own.watch, record_allocation(weight, OFF_HEAP), contents);
    }
    return contents;
}

static void *allocate(Allocator *allocator, size_t size) {
    return sampled(nodes->allocate(allocator, size), size);
}

static void *allocate_uninitialized(Allocator *allocator, size_t size) {
    return sampled(nodes->allocate_uninitialized(allocator, size), size);
}

/* On any thread. The address can be given out again as soon as it is free. */
static void free_contents(Allocator *allocator, void *contents, size_t size) {
    note_buffer_freed(contents);
    nodes->free(allocator, contents, size);
}

void prepare_buffers(void) {
#define OF_NODES_CLASS(method) find_symbol("_ZN4node24NodeArrayBufferAllocator" method)
    const Table *table = find_symbol("_ZTVN4node24NodeArrayBufferAllocatorE");
    allocator_of = find_symbol("_ZN2v87Isolate23GetArrayBufferAllocatorEv");
    if (!table || !allocator_of || !is_readable((uintptr_t)(table + 1) - sizeof(void *)) ||
        table->methods.allocate != OF_NODES_CLASS("8AllocateEm") ||
        table->methods.allocate_uninitialized != OF_NODES_CLASS("21AllocateUninitializedEm") ||
        table->methods.free != OF_NODES_CLASS("4FreeEPvm"))
        return;
#undef OF_NODES_CLASS
    nodes = &table->methods, ours = *table;
    ours.methods.allocate = allocate;
    ours.methods.allocate_uninitialized = allocate_uninitialized;
    ours.methods.free = free_contents;
}

void start_buffers(void) {
    Allocator *allocator = nodes ? allocator_of(hooked.isolate) : NULL;
    bool is_known = allocator && (allocator->methods == nodes || allocator->methods == &ours.methods);
    if (is_known && (own.watch = open_buffer_watch())) {
        own.bytes_to_sample = random_fraction() * BYTES_BETWEEN_SAMPLES;
        __atomic_store_n(&allocator->methods, &ours.methods, __ATOMIC_RELEASE);
    } else {
        write_record(hooked.ring, (Record){RECORD_BUFFERS_UNSEEN, .time = monotonic_ns()}, NULL);
    }
}

bool tell_of_freed_buffers(void) { return !own.watch || write_buffer_frees(own.watch); }

bool has_sampled_buffers(void) { return own.watch && has_watched_buffers(own.watch); }

void stop_buffers(void) {
    if (own.watch) close_buffer_watch(own.watch);
    own.watch = NULL;
}
