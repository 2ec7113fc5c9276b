/* The part of Node-API that we use. Its ABI is stable, so no header of Node's is needed.
 *
 * The functions are looked up in the process, since most processes have none of them.
 */
#pragma once
#include "system.h"

typedef struct NodeEnv *NodeEnv;
typedef struct NodeValue *NodeValue;
typedef struct NodeCall *NodeCall;
/* NULL stands for undefined. */
typedef NodeValue NodeFunction(NodeEnv env, NodeCall call);

/* Each has napi_ before its name, and returns 0 on success. */
#define NODE_API(F)                                                                       \
    F(add_env_cleanup_hook, NodeEnv, void (*)(void *), void *)                            \
    F(call_function, NodeEnv, NodeValue, NodeValue, size_t, const NodeValue *, NodeValue *) \
    F(close_handle_scope, NodeEnv, void *)                                                \
    F(create_double, NodeEnv, double, NodeValue *)                                        \
    F(create_external_arraybuffer, NodeEnv, void *, size_t, void *, void *, NodeValue *)  \
    F(create_function, NodeEnv, const char *, size_t, NodeFunction *, void *, NodeValue *) \
    F(create_reference, NodeEnv, NodeValue, uint32_t, void **)                            \
    F(create_string_utf8, NodeEnv, const char *, size_t, NodeValue *)                     \
    F(get_and_clear_last_exception, NodeEnv, NodeValue *)                                 \
    F(get_boolean, NodeEnv, bool, NodeValue *)                                            \
    F(get_cb_info, NodeEnv, NodeCall, size_t *, NodeValue *, NodeValue *, void **)        \
    F(get_global, NodeEnv, NodeValue *)                                                   \
    F(get_named_property, NodeEnv, NodeValue, const char *, NodeValue *)                  \
    F(get_reference_value, NodeEnv, void *, NodeValue *)                                  \
    F(get_uv_event_loop, NodeEnv, void **)                                                \
    F(get_value_bool, NodeEnv, NodeValue, bool *)                                         \
    F(get_value_double, NodeEnv, NodeValue, double *)                                     \
    F(get_value_string_utf8, NodeEnv, NodeValue, char *, size_t, size_t *)                \
    F(get_value_uint32, NodeEnv, NodeValue, uint32_t *)                                   \
    F(open_handle_scope, NodeEnv, void **)                                                \
    F(run_script, NodeEnv, NodeValue, NodeValue *)                                        \
    F(set_named_property, NodeEnv, NodeValue, const char *, NodeValue)

typedef struct {
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
    NODE_API(DECLARE)
#undef DECLARE
} NodeApi;

extern NodeApi napi;

bool find_node_api(void);
/* Fills `values` with exactly `count` arguments, of which the missing ones are undefined. */
void take_arguments(NodeEnv env, NodeCall call, size_t count, NodeValue *values);
void export_function(NodeEnv env, NodeValue exports, const char *name, NodeFunction *function);
NodeValue number_value(NodeEnv env, double number);
NodeValue boolean_value(NodeEnv env, bool truth);
