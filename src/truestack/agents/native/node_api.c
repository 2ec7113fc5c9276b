#include "node_api.h"

#include "modules.h"

NodeApi napi;

bool find_node_api(void) {
#define FIND(name, ...) (napi.name = find_symbol("napi_" #name)) &&
    return NODE_API(FIND) true;
#undef FIND
}

void take_arguments(NodeEnv env, NodeCall call, size_t count, NodeValue *values) {
    napi.get_cb_info(env, call, &count, values, NULL, NULL);
}

void export_function(NodeEnv env, NodeValue exports, const char *name, NodeFunction *function) {
    NodeValue value;
    if (napi.create_function(env, name, strlen(name), function, NULL, &value) == 0)
        napi.set_named_property(env, exports, name, value);
}

NodeValue number_value(NodeEnv env, double number) {
    NodeValue value = NULL;
    napi.create_double(env, number, &value);
    return value;
}

NodeValue boolean_value(NodeEnv env, bool truth) {
    NodeValue value = NULL;
    napi.get_boolean(env, truth, &value);
    return value;
}
