/* Finds out which of libuv's threads ran a job, and when, by the time of that job's callback.
 *
 * Nothing in libuv tells. But its thread ends a job by putting it last in its loop's queue, under a
 * mutex, and both are fields of the public uv_loop_t. So we stand in for libuv's pthread_mutex_unlock.
 * At that mutex we note the job, and have its `done` function called through ours.
 */
#include "node.h"

#include <pthread.h>

enum { RECORD_POOL_JOB = 14, MOST_LOOPS = 64, MOST_FINISHED = 4096, UV_ASYNC = 1 };

/* These three are as in uv.h, uv/unix.h and uv/threadpool.h, whose ABI holds in all of libuv 1. */
typedef struct Link {
    struct Link *next, *previous;
} Link;

typedef struct Loop {
    void *unused[15];
    Link finished;
    pthread_mutex_t mutex;
    struct {
        void *data;
        struct Loop *loop;
        int type;
    } waker;
} Loop;

typedef struct Job Job;
typedef void Done(Job *job, int status);
struct Job {
    void (*work)(Job *);
    Done *done;
    Loop *loop;
    Link link;
};

typedef struct {
    /* NULL once its callback has begun. */
    Job *job;
    Done *done;
    uint32_t tid;
    uint64_t start, end;
} Run;

/* One loop's. Threads of the pool add under its mutex, and its own thread takes. Never freed. */
typedef struct {
    uint32_t added, taken;
    Run runs[MOST_FINISHED];
} Finished;

static int (*real_lock)(pthread_mutex_t *), (*real_unlock)(pthread_mutex_t *);
static pthread_mutex_t *watched[MOST_LOOPS];
static Finished *finished_of[MOST_LOOPS];
static bool is_claimed[MOST_LOOPS];
static int slots_used;
/* The mutex under which a thread takes its next job. */
static pthread_mutex_t *pool_mutex;

static __thread struct {
    /* Of a thread of the pool. */
    uint32_t tid;
    bool has_just_finished;
    uint64_t job_start;
    /* Of a loop's thread. */
    Finished *finished;
    int slot;
    Run completing;
} own __attribute__((tls_model("initial-exec")));

static Run take_run(Finished *finished, Job *job) {
    /* It is the first, unless a callback has run the loop again. */
    uint32_t at = finished->taken, added = __atomic_load_n(&finished->added, __ATOMIC_ACQUIRE);
    while (finished->runs[at % MOST_FINISHED].job != job) at++;
    Run run = finished->runs[at % MOST_FINISHED];
    finished->runs[at % MOST_FINISHED].job = NULL;
    for (at = finished->taken; at != added && !finished->runs[at % MOST_FINISHED].job;) at++;
    __atomic_store_n(&finished->taken, at, __ATOMIC_RELEASE);
    return run;
}

/* An embedder may run a loop on another thread, so the job is sought by its loop. */
static Finished *finished_holding(const Job *job) {
    for (int slot = 0; !own.finished && slot < MOST_LOOPS; slot++)
        if (watched[slot] == &job->loop->mutex) return finished_of[slot];
    return own.finished;
}

static void complete_job(Job *job, int status) {
    Run run = own.completing = take_run(finished_holding(job), job);
    hooked.shared.completes_job = true;
    (job->done = run.done)(job, status);
    hooked.shared.completes_job = false;
}

static void note_finished(Loop *loop, Finished *finished) {
    Job *job = (Job *)((char *)loop->finished.previous - offsetof(Job, link));
    if (loop->finished.previous == &loop->finished || job->work || job->done == complete_job) return;
    if (!own.tid) own.tid = SYSTEM_CALL(SYS_gettid);
    own.has_just_finished = true;
    uint32_t at = finished->added;
    if (at - __atomic_load_n(&finished->taken, __ATOMIC_ACQUIRE) >= MOST_FINISHED) return;
    finished->runs[at % MOST_FINISHED] = (Run){job, job->done, own.tid, own.job_start, monotonic_ns()};
    __atomic_store_n(&finished->added, at + 1, __ATOMIC_RELEASE);
    job->done = complete_job;
}

static int unlock_mutex(pthread_mutex_t *mutex) {
    if (own.finished) return real_unlock(mutex);
    /* Until that mutex is known, each thread is in its first job. */
    if (own.has_just_finished) __atomic_store_n(&pool_mutex, mutex, __ATOMIC_RELAXED);
    own.has_just_finished = false;
    if (mutex == __atomic_load_n(&pool_mutex, __ATOMIC_RELAXED)) own.job_start = monotonic_ns();
    for (int slot = __atomic_load_n(&slots_used, __ATOMIC_RELAXED); slot--;)
        if (mutex == __atomic_load_n(&watched[slot], __ATOMIC_ACQUIRE))
            note_finished((Loop *)((char *)mutex - offsetof(Loop, mutex)), finished_of[slot]);
    return real_unlock(mutex);
}

void prepare_pool(void) {
    Module libuv = module_at(find_symbol("uv_queue_work"));
    real_lock = find_symbol("pthread_mutex_lock"), real_unlock = find_symbol("pthread_mutex_unlock");
    if (!real_lock || !real_unlock ||
        !redirect_imports(&libuv, &(Redirection){"pthread_mutex_unlock", unlock_mutex}, 1))
        real_unlock = NULL;
}

/* Jobs that are noted already still come through us, so a slot with some is not used again. */
static void unwatch_loop(void *unused) {
    pthread_mutex_t *mutex = watched[own.slot];
    real_lock(mutex);
    __atomic_store_n(&watched[own.slot], NULL, __ATOMIC_RELEASE);
    real_unlock(mutex);
    if (own.finished->added == own.finished->taken)
        __atomic_store_n(&is_claimed[own.slot], false, __ATOMIC_RELEASE);
}

static void watch_loop(NodeEnv env, Loop *loop) {
    if (loop->waker.loop != loop || loop->waker.type != UV_ASYNC) return;
    int slot = 0, flags = MAP_PRIVATE | MAP_ANONYMOUS;
    while (slot < MOST_LOOPS && __atomic_exchange_n(&is_claimed[slot], true, __ATOMIC_ACQUIRE)) slot++;
    if (slot == MOST_LOOPS) return;
    if (!finished_of[slot]) {
        finished_of[slot] = (Finished *)map_memory(sizeof(Finished), PROT_READ | PROT_WRITE, flags, -1, 0);
        __atomic_add_fetch(&slots_used, 1, __ATOMIC_RELAXED);
    }
    if (!(own.finished = finished_of[own.slot = slot])) return;
    __atomic_store_n(&watched[slot], &loop->mutex, __ATOMIC_RELEASE);
    napi.add_env_cleanup_hook(env, unwatch_loop, NULL);
}

/* tieJob(callers, context): of the job whose callback is beginning. */
static NodeValue tie_job(NodeEnv env, NodeCall call) {
    NodeValue values[2];
    Run run = own.completing;
    Record record = {RECORD_POOL_JOB, 0, run.tid, .wide = run.end - run.start, run.start};
    take_arguments(env, call, COUNT(values), values);
    napi.get_value_uint32(env, values[0], &record.b);
    napi.get_value_uint32(env, values[1], &record.c);
    if (hooked.ring && !is_crowded(hooked.ring)) write_record(hooked.ring, record, NULL);
    return NULL;
}

/* callers(): the number of the chain of the functions that are running, and of their awaiters. */
static NodeValue tell_callers(NodeEnv env, NodeCall call) { return number_value(env, chain_of_callers()); }

void export_pool(NodeEnv env, NodeValue exports) {
    void *loop;
    if (real_unlock && !own.finished && napi.get_uv_event_loop(env, &loop) == 0) watch_loop(env, loop);
    export_function(env, exports, "tieJob", tie_job);
    export_function(env, exports, "callers", tell_callers);
}
