/* V8's API gives no way to observe allocations, but its sampling heap profiler has an observer. We
 * start that profiler, give its observer our own functions, and hide it from the HeapProfiler. The
 * program can then start and stop another, and V8 never destroys ours after its heap, which aborts.
 */
#include "allocations.h"

enum { WORDS_SOUGHT = 64, SAMPLER_WORDS_SOUGHT = 16, FORCES_COLLECTION = 1 };

typedef struct Observer Observer;

/* Those of AllocationObserver, in src/heap/allocation-observer.h. */
typedef struct {
    void *destructors[2];
    void (*step)(Observer *, int bytes_since, uintptr_t address, size_t size);
    intptr_t (*next_step_size)(Observer *);
} Methods;

/* SamplingHeapProfiler::Observer, in src/profiler/sampling-heap-profiler.h. */
struct Observer {
    const Methods *methods;
    uint64_t step_size;
    void *sampler, *heap, *random;
    uint64_t rate;
};

/* v8::AllocationProfile */
typedef struct Profile {
    const struct {
        void *root, *samples, *destructor;
        void (*delete)(struct Profile *);
    } *methods;
} Profile;

static struct {
    void **(*heap_profiler)(void *isolate);
    bool (*start)(void **profiler, uint64_t interval, int depth, int flags);
    void (*stop)(void **profiler);
    Profile *(*read)(void **profiler);
} v8;

static __thread struct {
    /* Where the HeapProfiler keeps its sampler. */
    void **slot;
    Observer *observer;
    const Methods *original;
    /* NULL once we have stopped. */
    TakeSample *take;
    /* From the end of the object that was just sampled to the next sample. */
    double gap;
} own __attribute__((tls_model("initial-exec")));

bool find_heap_sampler(void) {
#define HAS(field, symbol) (v8.field = find_symbol(symbol))
    return HAS(heap_profiler, "_ZN2v87Isolate15GetHeapProfilerEv") &&
           HAS(start, "_ZN2v812HeapProfiler25StartSamplingHeapProfilerEmiNS0_13SamplingFlagsE") &&
           HAS(stop, "_ZN2v812HeapProfiler24StopSamplingHeapProfilerEv") &&
           HAS(read, "_ZN2v812HeapProfiler20GetAllocationProfileEv");
#undef HAS
}

/* Samples are points among the bytes allocated, from half an interval to one and a half apart. That
 * varies far less than V8's exponential gaps, and falls into step with no loop. */
static double draw_gap(void) { return 0.5 + random_fraction(); }

/* That an object of this many intervals holds a point. */
static double chance_of_sample(double size) {
    return size <= 0.5 ? size : size >= 1.5 ? 1 : size - (size - 0.5) * (size - 0.5) / 2;
}

/* V8 does not say where in the object the point was, so that is drawn too. */
static double draw_gap_after(double size) {
    double point;
    do point = random_fraction() * (size < 1.5 ? size : 1.5);
    while (point > draw_gap());
    while (point <= size) point += draw_gap();
    return point - size;
}

static void step(Observer *observer, int bytes_since, uintptr_t address, size_t size) {
    if (observer != own.observer || !own.take || !address || !size) return;
    double intervals = (double)size / BYTES_BETWEEN_SAMPLES;
    own.gap = draw_gap_after(intervals);
    own.take(address, size, size / chance_of_sample(intervals) + 0.5);
}

static intptr_t next_step_size(Observer *observer) {
    if (observer != own.observer || !own.take) return INT_MAX;
    intptr_t bytes = (own.gap ? own.gap : draw_gap()) * BYTES_BETWEEN_SAMPLES;
    own.gap = 0;
    return bytes + sizeof(Tagged);
}

static const Methods OUR_METHODS = {.step = step, .next_step_size = next_step_size};

static bool are_readable(const void *start, size_t words) {
    return (uintptr_t)start % sizeof(void *) == 0 && is_readable((uintptr_t)start) &&
           is_readable((uintptr_t)start + (words - 1) * sizeof(void *));
}

/* A sampler starts with its isolate. Its observer points back to it, and has its rate twice. */
static Observer *observer_in(void **sampler) {
    size_t words = SAMPLER_WORDS_SOUGHT + sizeof(Observer) / sizeof(void *);
    if (!are_readable(sampler, words) || *sampler != hooked.isolate) return NULL;
    for (int index = 2; index < SAMPLER_WORDS_SOUGHT; index++) {
        Observer *found = (Observer *)(sampler + index);
        if (found->sampler == sampler && found->heap == sampler[1] && found->rate == found->step_size)
            return found;
    }
    return NULL;
}

/* Its own words come before any that lie beyond its end. */
static void **slot_in(void **profiler) {
    for (void **slot = profiler; slot < profiler + WORDS_SOUGHT && are_readable(slot, 1); slot++)
        if (observer_in(*slot)) return slot;
    return NULL;
}

bool start_observing(TakeSample *take) {
    void **profiler = v8.heap_profiler(hooked.isolate), **slot = NULL, *programs = NULL;
    if (!v8.start(profiler, BYTES_BETWEEN_SAMPLES, 1, FORCES_COLLECTION)) {
        /* It has one already, as under --heap-prof. */
        if (!(slot = slot_in(profiler))) return false;
        programs = *slot, *slot = NULL;
        if (!v8.start(profiler, BYTES_BETWEEN_SAMPLES, 1, FORCES_COLLECTION)) return *slot = programs, false;
    } else if (!(slot = slot_in(profiler))) {
        return v8.stop(profiler), false;
    }
    own.slot = slot, own.observer = observer_in(*slot), own.take = take;
    own.original = own.observer->methods, own.observer->methods = &OUR_METHODS;
    *slot = programs;
    return true;
}

void collect_garbage(void) {
    void *programs = *own.slot;
    *own.slot = own.observer->sampler;
    Profile *profile = v8.read(v8.heap_profiler(hooked.isolate));
    *own.slot = programs;
    if (profile) profile->methods->delete(profile);
}

void stop_observing(void) {
    own.take = NULL;
    /* Stopping frees the names of all samplers, so beside the program's ours only falls silent. */
    if (*own.slot) return;
    own.observer->methods = own.original, *own.slot = own.observer->sampler;
    v8.stop(v8.heap_profiler(hooked.isolate));
}
