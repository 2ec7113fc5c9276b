/* Tells the recorder in which context, such as a request, a thread runs at each moment.
 * agents/node/context.js says what the numbers mean.
 */
#include "node.h"

enum {
    RECORD_ENTERED = 8,
    /* The jobs of one context often follow each other, and then need no record each. */
    LONGEST_PAUSE_NS = 2000,
    DEEPEST_JOBS = 8,
};

static __thread struct {
    /* The context of the last record, and when it was left, or 0. */
    uint32_t told;
    uint64_t left_at;
    /* Where each promise job began. One runs inside another only in a vm context with its own queue. */
    uint32_t depth, outer[DEEPEST_JOBS];
} state __attribute__((tls_model("initial-exec")));

void enter_context(uint32_t context) {
    if (context == hooked.shared.context || !hooked.ring) return;
    uint64_t now = monotonic_ns(), left_at = hooked.shared.context ? now : state.left_at;
    hooked.shared.context = context;
    if (context && (context != state.told || now - left_at > LONGEST_PAUSE_NS)) {
        Record entered = {RECORD_ENTERED, 0, context, .wide = left_at, now};
        state.told = write_record(hooked.ring, entered, NULL) ? context : 0;
    }
    show_context_left(hooked.ring, state.left_at = context ? 0 : now);
}

void enter_job(uint32_t context) {
    if (state.depth < DEEPEST_JOBS) state.outer[state.depth] = hooked.shared.context;
    state.depth++;
    enter_context(context);
}

void leave_job(void) {
    if (state.depth && --state.depth < DEEPEST_JOBS) enter_context(state.outer[state.depth]);
}

/* enter(context) */
static NodeValue enter_from_script(NodeEnv env, NodeCall call) {
    NodeValue argument;
    uint32_t context = 0;
    take_arguments(env, call, 1, &argument);
    napi.get_value_uint32(env, argument, &context);
    enter_context(context);
    return NULL;
}

void export_contexts(NodeEnv env, NodeValue exports) {
    NodeValue shared;
    export_function(env, exports, "enter", enter_from_script);
    if (!napi.create_external_arraybuffer(env, &hooked.shared, sizeof hooked.shared, NULL, NULL, &shared))
        napi.set_named_property(env, exports, "shared", shared);
}
