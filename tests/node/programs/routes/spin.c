/* An addon whose one function queues either of two kinds of work. */
#include <stddef.h>

int napi_create_function(), napi_get_cb_info(), napi_get_value_int32(), napi_create_string_utf8();
int napi_create_async_work(), napi_queue_async_work();

static void spin_left(void *env, void *data) {
    for (volatile int turn = 0; turn < 10000000; turn++) continue;
}

static void spin_right(void *env, void *data) {
    for (volatile int turn = 0; turn < 12000000; turn++) continue;
}

static void complete(void *env, int status, void *data) {}

static void *queue(void *env, void *call) {
    size_t count = 1;
    void *argument, *name, *work;
    int is_right;
    napi_get_cb_info(env, call, &count, &argument, NULL, NULL);
    napi_get_value_int32(env, argument, &is_right);
    napi_create_string_utf8(env, "spin", (size_t)4, &name);
    napi_create_async_work(env, NULL, name, is_right ? spin_right : spin_left, complete, NULL, &work);
    napi_queue_async_work(env, work);
    return NULL;
}

void *napi_register_module_v1(void *env, void *exports) {
    void *function;
    napi_create_function(env, "queue", (size_t)5, queue, NULL, &function);
    return function;
}
