/* What our scripts know as `native`. */
#include "node.h"

#include "allocations.h"
#include "preload.h"
#include "settings.h"

enum { LONGEST_TEXT = 8192, LARGEST_SCRIPT = 1 << 16 };

/* readScript(name): the text of agents/node/NAME.js, whatever Node's permissions allow. */
static NodeValue read_script(NodeEnv env, NodeCall call) {
    NodeValue argument, text = NULL;
    char name[64] = "", file[sizeof name + 16], *path = NULL;
    take_arguments(env, call, 1, &argument);
    napi.get_value_string_utf8(env, argument, name, sizeof name, NULL);
    snprintf(file, sizeof file, "node/%s.js", name);
    if (!strchr(name, '/') && path_beside_library(&path, file)) {
        int descriptor = SYSTEM_CALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
        char *content = calloc(LARGEST_SCRIPT, 1);
        long size = content ? SYSTEM_CALL(SYS_read, descriptor, content, LARGEST_SCRIPT) : -1;
        if (size > 0 && size < LARGEST_SCRIPT) napi.create_string_utf8(env, content, size, &text);
        if (descriptor >= 0) SYSTEM_CALL(SYS_close, descriptor);
        free(content);
    }
    free(path);
    return text;
}

static Record record_of(NodeEnv env, const NodeValue *values) {
    Record record = {.time = monotonic_ns()};
    uint32_t kind = 0;
    double wide = 0;
    napi.get_value_uint32(env, values[0], &kind);
    napi.get_value_uint32(env, values[1], &record.a);
    napi.get_value_uint32(env, values[2], &record.b);
    napi.get_value_uint32(env, values[3], &record.c);
    napi.get_value_double(env, values[4], &wide);
    record.kind = kind, record.wide = wide > 0 ? wide : 0;
    return record;
}

/* write(kind, a, b, c, wide): whether the record was written. Its time is now. */
static NodeValue write_numbers(NodeEnv env, NodeCall call) {
    NodeValue values[5];
    take_arguments(env, call, COUNT(values), values);
    return boolean_value(env, hooked.ring && write_record(hooked.ring, record_of(env, values), NULL));
}

/* writeText(kind, a, b, c, wide, text): the same, with a payload in UTF-8. A long one is cut. */
static NodeValue write_text(NodeEnv env, NodeCall call) {
    NodeValue values[6];
    char text[LONGEST_TEXT];
    size_t size = 0;
    take_arguments(env, call, COUNT(values), values);
    Record record = record_of(env, values);
    napi.get_value_string_utf8(env, values[5], text, sizeof text, &size);
    record.payload_size = size;
    return boolean_value(env, hooked.ring && write_record(hooked.ring, record, text));
}

/* now(): nanoseconds, by the clock of records and samples. */
static NodeValue tell_time(NodeEnv env, NodeCall call) { return number_value(env, monotonic_ns()); }

/* isAbandoned(): whether nobody reads our records any more. */
static NodeValue tell_if_abandoned(NodeEnv env, NodeCall call) {
    return boolean_value(env, !hooked.ring || is_abandoned(hooked.ring));
}

static void end_hooks(void *unused) {
    enum { RECORD_ENDED = 2 };
    stop_allocations();
    if (settings.wants_async) end_awaits();
    Ring *ring = __atomic_exchange_n(&hooked.ring, NULL, __ATOMIC_SEQ_CST);
    write_record(ring, (Record){RECORD_ENDED, .time = monotonic_ns()}, NULL);
    release_ring(ring);
}

void end_hooks_with(NodeEnv env) { napi.add_env_cleanup_hook(env, end_hooks, NULL); }

void export_bridge(NodeEnv env, NodeValue exports) {
    follow_awaits();
    export_contexts(env, exports);
    export_pool(env, exports);
    export_function(env, exports, "readScript", read_script);
    export_function(env, exports, "write", write_numbers);
    export_function(env, exports, "writeText", write_text);
    export_function(env, exports, "now", tell_time);
    export_function(env, exports, "isAbandoned", tell_if_abandoned);
}
