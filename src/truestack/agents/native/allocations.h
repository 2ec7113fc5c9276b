/* The parts of the preloaded library that serve `record --allocations`. Those that need an isolate
 * are for the one of the calling thread. pipeline/hooks/allocations/ reads what they write.
 */
#pragma once
#include "node.h"

enum {
    RECORD_SAMPLING = 40,
    RECORD_HEAP_UNKNOWN,
    RECORD_STACK_BLOCKS,
    RECORD_ALLOCATED,
    RECORD_FREED,
    RECORD_FOLDED,
    RECORD_COLLECTED,
    RECORD_UNRECORDED,
    RECORD_BUFFERS_UNSEEN,
};

/* On average, for as long as the recorder keeps up. */
enum { BYTES_BETWEEN_SAMPLES = 128 << 10 };

/* allocations.c: follows the isolate's life and its collections. */

void prepare_allocations(void);
void start_allocations(NodeEnv env);
/* Makes the last collection. It may be called without a start, and twice. */
void stop_allocations(void);

/* allocation_log.c: thins samples, and writes them with their stacks. */

typedef enum { IN_HEAP, OFF_HEAP } Place;

bool open_allocation_log(void);
void close_allocation_log(void);
/* Copies the caller's stack, for a sample that stands for `weight` bytes. Gives its id, or 0. */
uint32_t record_allocation(uint64_t weight, Place place);
/* False if there was no room. */
bool record_freed(uint32_t id, uint64_t time);
/* From 0 up to 1. */
double random_fraction(void);

/* stack_copies.c: writes what has changed in this thread's stack since the last copy. */

bool open_stack_copies(void);
void close_stack_copies(void);
/* Writes `record`, with the registers as its payload and the size of the stack as `b`. That size
 * is also given back, and is negative if there was no room. */
long write_with_stack(Record record);
/* Whether these words lie in the part of the stack that the callers use. */
bool is_in_stack(const void *words, size_t count);

/* heap_observer.c: has V8 call us for a sample of the objects that it allocates. */

/* The object has its room, and is yet to be filled in. Nothing may be allocated in the heap. */
typedef void TakeSample(uintptr_t address, size_t size, uint64_t weight);

bool find_heap_sampler(void);
/* False if V8's sampler is not laid out as we know it. */
bool start_observing(TakeSample *take);
/* One full collection. It needs a handle scope. */
void collect_garbage(void);
void stop_observing(void);

/* watched_objects.c: weak handles, which tell when an object has been collected. */

bool find_handle_api(void);
/* Writes the sample's RECORD_FREED when it is. */
void watch_object(uint32_t id, Tagged object);
/* Tries again to write those that found no room. True if none is left. */
bool write_late_frees(void);
void forget_watched_objects(void);
Tagged *strong_handle(Tagged object);
/* V8 sets `*handle` to NULL when the object has been collected. */
void keep_weakly(Tagged **handle, Tagged object);
void drop_handle(Tagged **handle);

/* script_scopes.c: the top-level variables of scripts, which die when a script has run. */

void prepare_script_scopes(void);
void open_script_scopes(Tagged native_context);
/* Notes those of the functions that are running. For a call from V8's allocator. */
void note_script_scopes(void);
/* Keeps those that have not been collected, until they are closed. */
void hold_script_scopes(void);
/* For the start and the end of a full collection. It spares them if the program has no work left. */
void spare_script_scopes_if_done(int collection_flags);
void stop_sparing_script_scopes(void);
void close_script_scopes(void);

/* buffers.c: samples the contents of Buffers and ArrayBuffers. */

void prepare_buffers(void);
void start_buffers(void);
/* True if the recorder has been told of all. */
bool tell_of_freed_buffers(void);
bool has_sampled_buffers(void);
void stop_buffers(void);

/* watched_buffers.c: tells when those have been freed. A watch is one thread's. */

typedef struct BufferWatch BufferWatch;

BufferWatch *open_buffer_watch(void);
/* An id of 0 is ignored. */
void watch_buffer(BufferWatch *watch, uint32_t id, const void *contents);
/* For any thread, and any buffer. */
void note_buffer_freed(const void *contents);
/* Tries again to write the frees that found no room. True if none is left. */
bool write_buffer_frees(BufferWatch *watch);
bool has_watched_buffers(const BufferWatch *watch);
void close_buffer_watch(BufferWatch *watch);
