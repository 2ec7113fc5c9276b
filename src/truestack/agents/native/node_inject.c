/* Runs our script in each of Node's isolates, through V8's API.
 *
 * --require would show in the module cache, need a right under the permission model, and miss workers
 * that have options of their own. Instead V8 tells us before each call from C++ into JavaScript, and
 * we wait for the one with which Node starts its main script.
 */
#include "node.h"

#include "allocations.h"
#include "settings.h"
#include "v8.h"

enum { NODE_API_VERSION = 8, UV_CHECK = 2, MAIN_SCRIPTS_ASYNC_ID = 1 };

#define LOADER                                                                            \
    "native => process.getBuiltinModule('vm').runInThisContext(native.readScript('main')," \
    "'node:truestack/main')(native) //# sourceURL=node:truestack/loader"

/* A handle is passed and returned like a pointer. */
typedef void *Handle;
typedef void BeforeCall(void *isolate);

static struct {
    void *(*current_isolate)(void);
    void (*add_callback)(void *, BeforeCall *), (*remove_callback)(void *, BeforeCall *);
    Handle (*current_context)(void *);
    Handle (*new_object)(void *isolate);
    void *(*current_loop)(void *isolate);
    void (*walk_handles)(void *loop, void (*)(void *, void *), void *);
    int (*handle_type)(void *);
    double (*execution_id)(void *isolate);
    void (*load_addon)(Handle exports, Handle module, Handle context,
                       NodeValue (*)(NodeEnv, NodeValue), int version);
} v8;

__thread Hooked hooked;

/* Zero unless hooks are wanted and can be had. */
static Version hooked_version;

static void start_scripts(NodeEnv env, NodeValue native) {
    NodeValue source, loader, ignored;
    export_bridge(env, native);
    if (napi.create_string_utf8(env, LOADER, strlen(LOADER), &source) == 0 &&
        napi.run_script(env, source, &loader) == 0)
        napi.call_function(env, native, loader, 1, &native, &ignored);
    napi.get_and_clear_last_exception(env, &ignored);
}

/* Node takes this for the start of an addon, which is how we come by Node-API. */
static NodeValue start_hooks(NodeEnv env, NodeValue native) {
    end_hooks_with(env);
    if (settings.wants_async) start_scripts(env, native);
    if (settings.wants_allocations) start_allocations(env);
    return NULL;
}

static void note_check_handle(void *handle, void *has_one) {
    if (v8.handle_type(handle) == UV_CHECK) *(bool *)has_one = true;
}

/* The id cannot be read while a snapshot is being loaded. Node gives the loop its check handle, for
 * setImmediate, only after that. */
static bool is_starting_main_script(void *isolate) {
    bool is_loaded = false;
    void *loop = v8.current_loop(isolate);
    if (loop) v8.walk_handles(loop, note_check_handle, &is_loaded);
    return is_loaded && v8.execution_id(isolate) == MAIN_SCRIPTS_ASYNC_ID;
}

static void before_call(void *isolate) {
    if (!is_starting_main_script(isolate)) return;
    v8.remove_callback(isolate, before_call);
    if (hooked.ring || !(hooked.ring = create_ring())) return;
    hooked.isolate = isolate, hooked.v8_version = hooked_version;
    v8.load_addon(v8.new_object(isolate), v8.new_object(isolate), v8.current_context(isolate),
                  start_hooks, NODE_API_VERSION);
}

void hook_new_isolate(void) {
    static __thread void *last_seen;
    void *isolate = hooked_version ? v8.current_isolate() : NULL;
    if (isolate && isolate != last_seen) v8.add_callback(last_seen = isolate, before_call);
}

static bool find_v8_api(void) {
#define HAS(field, symbol) (v8.field = find_symbol(symbol))
    return HAS(current_isolate, "_ZN2v87Isolate13TryGetCurrentEv") &&
           HAS(add_callback, "_ZN2v87Isolate28AddBeforeCallEnteredCallbackEPFvPS0_E") &&
           HAS(remove_callback, "_ZN2v87Isolate31RemoveBeforeCallEnteredCallbackEPFvPS0_E") &&
           HAS(current_context, "_ZN2v87Isolate17GetCurrentContextEv") &&
           HAS(new_object, "_ZN2v86Object3NewEPNS_7IsolateE") &&
           HAS(current_loop, "_ZN4node19GetCurrentEventLoopEPN2v87IsolateE") &&
           HAS(walk_handles, "uv_walk") && HAS(handle_type, "uv_handle_get_type") &&
           HAS(execution_id, "_ZN4node29AsyncHooksGetExecutionAsyncIdEPN2v87IsolateE") &&
           HAS(load_addon, "_Z30napi_module_register_by_symbolN2v85LocalINS_6ObjectEEENS0_INS_5Value"
                           "EEENS0_INS_7ContextEEEPFP12napi_value__P10napi_env__S8_Ei");
#undef HAS
}

void prepare_node_hooks(Version v8_version) {
    /* Our hooks must not end up in a snapshot. */
    bool builds_snapshot = user_gave("build-snapshot* build-sea* *-sea-config*");
    bool is_wanted = settings.wants_async || settings.wants_allocations;
    if (!is_wanted || !settings.is_being_recorded || builds_snapshot ||
        !has_trait(v8_version, NODE_TAKES_HOOKS) || !find_v8_api() || !find_node_api())
        return;
    hooked_version = v8_version;
    if (settings.wants_async) prepare_awaits(v8_version), prepare_callers(), prepare_pool();
    if (settings.wants_allocations) prepare_allocations();
}
