/* An addon whose one function queues either of two kinds of work. */
#include <stddef.h>
#include <time.h>

int napi_create_function(), napi_get_cb_info(), napi_get_value_int32(), napi_create_string_utf8();
int napi_create_async_work(), napi_queue_async_work();

static double cpu_ms(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1e3 + used.tv_nsec / 1e6;
}

static void burn(double ms) {
    for (double until = cpu_ms() + ms; cpu_ms() < until;)
        for (volatile int turn = 0; turn < 100000; turn++) continue;
}

static void spin_left(void *env, void *data) { burn(20); }

static void spin_right(void *env, void *data) { burn(24); }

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
