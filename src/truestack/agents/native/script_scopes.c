/* A script that keeps all in a top-level variable holds nothing by the time that the program exits,
 * since nothing refers to its scope any more. So the scopes of scripts that allocate are noted, by
 * weak handles, and the last collection spares those that are still there. So does one that V8 makes
 * by itself, between the end of the program's work and its exit.
 */
#include "allocations.h"

enum { MOST_SCOPES = 256, MOST_FRAMES = 48, DEEPEST_SCOPE = 32, LARGEST_FRAME_MARK = 255 };
/* v8::GCCallbackFlags: forced, and for all available garbage. */
enum { ASKED_FOR = 4 | 16 };
/* In words: from a frame pointer, and from the start of a context as contexts.tq has it. */
enum { CALLERS_FRAME, RETURN_ADDRESS, CONTEXT_OR_MARK = -1, FUNCTION = -2, OUTER_CONTEXT = 3 };

typedef struct {
    uintptr_t start;
    size_t size;
} Range;

static struct {
    void (*code_range)(void *isolate, uintptr_t *, size_t *);
    void (*builtins_range)(void *isolate, uintptr_t *, size_t *);
    bool (*runs_microtasks)(void *isolate);
    double (*execution_id)(void *isolate);
    void *(*current_loop)(void *isolate);
    int (*is_loop_alive)(void *loop);
    const int *map_type, *function, *first_context, *last_context;
} v8;

static __thread struct Scopes {
    Range code, builtins;
    bool are_held_for_good;
    Tagged *native_context, *weak[MOST_SCOPES], *strong[MOST_SCOPES];
} *scopes __attribute__((tls_model("initial-exec")));

void prepare_script_scopes(void) {
#define HAS(field, symbol) (v8.field = find_symbol(symbol))
    bool has_all = HAS(code_range, "_ZN2v87Isolate12GetCodeRangeEPPvPm") &&
                   HAS(builtins_range, "_ZN2v87Isolate20GetEmbeddedCodeRangeEPPKvPm") &&
                   HAS(runs_microtasks, "_ZN2v815MicrotasksScope19IsRunningMicrotasksEPNS_7IsolateE") &&
                   HAS(execution_id, "_ZN4node29AsyncHooksGetExecutionAsyncIdEPN2v87IsolateE") &&
                   HAS(current_loop, "_ZN4node19GetCurrentEventLoopEPN2v87IsolateE") &&
                   HAS(is_loop_alive, "uv_loop_alive") &&
                   HAS(map_type, "v8dbg_class_Map__instance_type__uint16_t") &&
                   HAS(function, "v8dbg_type_JSFunction__JS_FUNCTION_TYPE") &&
                   HAS(first_context, "v8dbg_FirstContextType") &&
                   HAS(last_context, "v8dbg_LastContextType");
#undef HAS
    if (!has_all) v8.code_range = NULL;
}

void open_script_scopes(Tagged native_context) {
    if (!v8.code_range || !(scopes = calloc(1, sizeof *scopes))) return;
    v8.code_range(hooked.isolate, &scopes->code.start, &scopes->code.size);
    v8.builtins_range(hooked.isolate, &scopes->builtins.start, &scopes->builtins.size);
    keep_weakly(&scopes->native_context, native_context);
}

static int type_of(Tagged value) {
    if ((value & 7) != 1 || !is_readable(value - 1)) return -1;
    Tagged map = *(const Tagged *)(value - 1);
    uintptr_t type = map - 1 + *v8.map_type;
    return (map & 7) == 1 && is_readable(type) ? *(const uint16_t *)type : -1;
}

static bool is_context(Tagged value) {
    int type = type_of(value);
    return *v8.first_context <= type && type <= *v8.last_context;
}

/* The scope just inside the main context's, or 0. */
static Tagged outermost_scope(Tagged context) {
    for (int depth = 0; depth < DEEPEST_SCOPE && is_context(context); depth++) {
        Tagged outer = ((const Tagged *)(context - 1))[OUTER_CONTEXT];
        if (outer == *scopes->native_context) return context;
        context = outer;
    }
    return 0;
}

static void note_scope(Tagged scope) {
    Tagged **unused = NULL;
    for (Tagged **each = scopes->weak; each < scopes->weak + MOST_SCOPES; each++) {
        if (!*each) unused = each;
        else if (**each == scope) return;
    }
    if (unused) keep_weakly(unused, scope);
}

static bool is_generated(uintptr_t pc) {
    return pc - scopes->code.start < scopes->code.size ||
           pc - scopes->builtins.start < scopes->builtins.size;
}

/* Only the slots of V8's own frames are sure to be current. The first of those has a mark, as the
 * one that left for C++, and they last until one that C++ called. */
void note_script_scopes(void) {
    if (!scopes || !scopes->native_context) return;
    const Tagged *frame = __builtin_frame_address(0);
    bool is_inside = false;
    for (int depth = 0; depth < MOST_FRAMES; depth++) {
        const Tagged *caller = (const Tagged *)frame[CALLERS_FRAME];
        bool is_v8s = is_generated(frame[RETURN_ADDRESS]);
        if (caller <= frame || !is_in_stack(caller + FUNCTION, 4) || (is_inside && !is_v8s)) return;
        frame = caller;
        if (!is_v8s) continue;
        Tagged context = frame[CONTEXT_OR_MARK], scope;
        if (!is_inside && (context & 1 || context > LARGEST_FRAME_MARK)) return;
        is_inside = true;
        if (context & 1 && type_of(frame[FUNCTION]) == *v8.function && (scope = outermost_scope(context)))
            note_scope(scope);
    }
}

static void hold_all(void) {
    for (int index = 0; index < MOST_SCOPES; index++)
        if (scopes->weak[index] && !scopes->strong[index])
            scopes->strong[index] = strong_handle(*scopes->weak[index]);
}

void hold_script_scopes(void) {
    if (scopes) hold_all(), scopes->are_held_for_good = true;
}

void spare_script_scopes_if_done(int collection_flags) {
    if (!scopes || collection_flags & ASKED_FOR) return;
    void *loop = v8.current_loop(hooked.isolate);
    if (loop && !v8.is_loop_alive(loop) && !v8.execution_id(hooked.isolate) &&
        !v8.runs_microtasks(hooked.isolate))
        hold_all();
}

void stop_sparing_script_scopes(void) {
    for (int index = 0; scopes && !scopes->are_held_for_good && index < MOST_SCOPES; index++)
        drop_handle(&scopes->strong[index]);
}

void close_script_scopes(void) {
    if (!scopes) return;
    for (int index = 0; index < MOST_SCOPES; index++)
        drop_handle(&scopes->weak[index]), drop_handle(&scopes->strong[index]);
    drop_handle(&scopes->native_context);
    free(scopes), scopes = NULL;
}
