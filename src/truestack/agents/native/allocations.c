/* Samples what an isolate allocates, and tells of the full collections that prove what lives.
 * It starts none of those while the program can still run.
 */
#include "allocations.h"

/* v8::GCType */
enum { FULL_COLLECTION = 4, START_OF_MARKING = 8, ANY_COLLECTION = 15 };
/* As in pipeline/hooks/allocations/lifetimes.py. */
enum { YOUNG, FULL, AT_EXIT };
enum { NS_BETWEEN_YOUNG_RECORDS = 5000000 };
enum { LARGEST_FOLD = 128 << 10, INSTANCE_WORDS = 8, ARRAY_HEADER = 16, ELEMENTS = 2 };
enum { NS_BETWEEN_SCOPES = 5000000, SAMPLES_WITH_SCOPES = 64 };

typedef void OnCollection(void *isolate, int type, int flags);
typedef size_t NearLimit(void *, size_t current, size_t initial);

static struct {
    void (*before)(void *, OnCollection *, int), (*after)(void *, OnCollection *, int);
    void (*add_near_limit)(void *, NearLimit *, void *), (*remove_near_limit)(void *, NearLimit *, size_t);
    const Tagged *(*current_context)(void *isolate);
    void *(*environment_of)(const Tagged *context);
    void (*at_exit)(void *environment, void (*)(void *), void *);
} api;

static bool is_prepared, may_collect;

static __thread struct {
    /* NULL unless we have started. */
    NodeEnv env;
    void *environment, *process;
    bool is_sampling, is_last_collection, awaits_exit;
    /* When the full collection that is under way began to mark, or 0. */
    uint64_t marking_since;
    uint64_t scopes_noted_at, young_told_at;
    /* The last sample, until it has been filled in and looked at. */
    struct {
        uint32_t id;
        const Tagged *words;
        size_t size;
    } last;
} own __attribute__((tls_model("initial-exec")));

void prepare_allocations(void) {
    const int *tagged_size = find_symbol("v8dbg_TaggedSize");
#define HAS(field, symbol) (api.field = find_symbol(symbol))
#define CALLBACK "CallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEES2_"
    is_prepared = tagged_size && *tagged_size == sizeof(Tagged) && find_heap_sampler() &&
                  find_handle_api() && HAS(before, "_ZN2v87Isolate21AddGCPrologue" CALLBACK) &&
                  HAS(after, "_ZN2v87Isolate21AddGCEpilogue" CALLBACK) &&
                  HAS(add_near_limit, "_ZN2v87Isolate24AddNearHeapLimitCallbackEPFmPvmmES1_") &&
                  HAS(remove_near_limit, "_ZN2v87Isolate27RemoveNearHeapLimitCallbackEPFmPvmmEm") &&
                  HAS(current_context, "_ZN2v87Isolate17GetCurrentContextEv") &&
                  HAS(environment_of, "_ZN4node21GetCurrentEnvironmentEN2v85LocalINS0_7ContextEEE") &&
                  HAS(at_exit, "_ZN4node6AtExitEPNS_11EnvironmentEPFvPvES2_");
#undef HAS
#undef CALLBACK
    /* V8 would print our collection. */
    may_collect = !user_gave("trace-gc*");
    prepare_script_scopes();
    prepare_buffers();
}

/* By its map, or else by its length. 0 if neither tells. */
static size_t size_of(const Tagged *words) {
    if ((words[0] & 7) != 1 || !is_readable(words[0] - 1 + INSTANCE_WORDS)) return 0;
    size_t fixed = ((const uint8_t *)words[0] - 1)[INSTANCE_WORDS];
    if (fixed) return fixed * sizeof(Tagged);
    return (uint32_t)words[1] ? 0 : ARRAY_HEADER + (words[1] >> 32) * sizeof(Tagged);
}

/* Optimized code takes the room for neighbouring objects at once. Then the first, with its own
 * elements, is smaller than the sample. */
static void look_at_last_sample(void) {
    const Tagged *words = own.last.words;
    own.last.words = NULL;
    if (!words) return;
    size_t size = size_of(words);
    if (size < ARRAY_HEADER || size + ARRAY_HEADER > own.last.size) return;
    const Tagged *next = words + size / sizeof(Tagged);
    bool has_third_word = size + ARRAY_HEADER < own.last.size;
    if (words[ELEMENTS] == (Tagged)next + 1 || (has_third_word && next[ELEMENTS] == (Tagged)words + 1))
        size += size_of(next);
    if (size + ARRAY_HEADER <= own.last.size && !is_crowded(hooked.ring))
        write_record(hooked.ring, (Record){RECORD_FOLDED, 0, own.last.id}, NULL);
}

/* Whether the recorder has been told of all that was freed. */
static bool tell_of_frees(void) { return write_late_frees() && tell_of_freed_buffers(); }

static void fall_silent(void) {
    own.is_sampling = false, own.last.words = NULL;
    forget_watched_objects();
    stop_buffers();
    close_script_scopes();
    close_allocation_log();
}

static void await_exit(void);

static void take_sample(uintptr_t address, size_t size, uint64_t weight) {
    if (!own.is_sampling) return;
    await_exit();
    look_at_last_sample();
    tell_of_frees();
    uint32_t id = record_allocation(weight, IN_HEAP);
    if (!id) return;
    watch_object(id, address + 1);
    if (2 * ARRAY_HEADER <= size && size <= LARGEST_FOLD)
        own.last.id = id, own.last.words = (const Tagged *)address, own.last.size = size;
    uint64_t now = monotonic_ns();
    if (id <= SAMPLES_WITH_SCOPES || now - own.scopes_noted_at >= NS_BETWEEN_SCOPES)
        own.scopes_noted_at = now, note_script_scopes();
}

static void before_collection(void *isolate, int type, int flags) {
    if (own.env && hooked.ring && is_abandoned(hooked.ring)) fall_silent();
    if (!own.is_sampling) return;
    look_at_last_sample();
    tell_of_frees();
    if (type == START_OF_MARKING || (type == FULL_COLLECTION && !own.marking_since))
        own.marking_since = monotonic_ns();
    if (type == FULL_COLLECTION) spare_script_scopes_if_done(flags);
}

static void after_collection(void *isolate, int type, int flags) {
    if (!own.is_sampling || type == START_OF_MARKING) return;
    /* Another's callback may have allocated between ours and the collection, which moves objects. */
    own.last.words = NULL;
    bool has_told_all = tell_of_frees();
    Record record = {RECORD_COLLECTED, 0, YOUNG, .wide = own.marking_since, monotonic_ns()};
    if (type == FULL_COLLECTION) {
        record.a = own.is_last_collection ? AT_EXIT : FULL, own.marking_since = 0;
        stop_sparing_script_scopes();
    } else {
        if (record.time - own.young_told_at < NS_BETWEEN_YOUNG_RECORDS || is_crowded(hooked.ring)) return;
        own.young_told_at = record.time;
    }
    if (has_told_all) write_record(hooked.ring, record, NULL);
}

static size_t raise_limit(void *unused, size_t current, size_t initial) { return 2 * current; }

/* One that is under way spares what has died since it began, so it is only finished first. Dead
 * buffers are swept behind a collection, and only the next waits for that. */
static void collect_at_exit(void) {
    void *scope;
    if (napi.open_handle_scope(own.env, &scope) != 0) return;
    hold_script_scopes();
    api.add_near_limit(hooked.isolate, raise_limit, NULL);
    show_exit_collections(hooked.ring, monotonic_ns());
    if (own.marking_since) collect_garbage();
    if (has_sampled_buffers()) collect_garbage();
    own.is_last_collection = true;
    collect_garbage();
    api.remove_near_limit(hooked.isolate, raise_limit, 0);
    napi.close_handle_scope(own.env, scope);
    tell_of_frees();
}

void stop_allocations(void) {
    if (!own.env) return;
    if (own.is_sampling && may_collect && !is_abandoned(hooked.ring)) collect_at_exit();
    fall_silent();
    stop_observing();
    own.env = NULL;
}

static bool is_exiting(void) {
    NodeValue process, flag;
    void *scope;
    bool is_set = false;
    if (napi.open_handle_scope(own.env, &scope) != 0) return false;
    if (napi.get_reference_value(own.env, own.process, &process) == 0 &&
        napi.get_named_property(own.env, process, "_exiting", &flag) == 0)
        napi.get_value_bool(own.env, flag, &is_set);
    napi.get_and_clear_last_exception(own.env, &flag);
    napi.close_handle_scope(own.env, scope);
    return is_set;
}

/* Node calls no hook of an environment for process.exit() or an uncaught exception, but this. It also
 * does when a process sends itself any signal, which it may well outlive, and then forgets the hook. */
static void stop_at_exit(void *unused) {
    own.awaits_exit = false;
    if (own.env && is_exiting()) stop_allocations();
}

static void await_exit(void) {
    if (!own.awaits_exit) api.at_exit(own.environment, stop_at_exit, NULL);
    own.awaits_exit = true;
}

static void find_process(NodeEnv env) {
    NodeValue global, process;
    own.process = NULL;
    if (napi.get_global(env, &global) == 0 && napi.get_named_property(env, global, "process", &process) == 0)
        napi.create_reference(env, process, 1, &own.process);
}

void start_allocations(NodeEnv env) {
    if (!is_prepared || !open_allocation_log() || !start_observing(take_sample)) {
        close_allocation_log();
        write_record(hooked.ring, (Record){RECORD_HEAP_UNKNOWN, .time = monotonic_ns()}, NULL);
        return;
    }
    own.env = env, own.is_sampling = true, own.is_last_collection = false, own.marking_since = 0;
    const Tagged *context = api.current_context(hooked.isolate);
    open_script_scopes(*context);
    start_buffers();
    api.before(hooked.isolate, before_collection, ANY_COLLECTION);
    api.after(hooked.isolate, after_collection, ANY_COLLECTION);
    own.environment = api.environment_of(context), own.awaits_exit = false;
    find_process(env);
    await_exit();
    write_record(hooked.ring, (Record){RECORD_SAMPLING, 0, hooked.v8_version, .time = monotonic_ns()}, NULL);
}
