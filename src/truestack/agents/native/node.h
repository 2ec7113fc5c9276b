/* The parts of the preloaded library that serve `record --async` and `--allocations`. */
#pragma once
#include "modules.h"
#include "node_api.h"
#include "promises.h"
#include "ring.h"
#include "versions.h"

/* node_inject.c: runs agents/node/main.js in each isolate, just before Node's main script. */

void prepare_node_hooks(Version v8_version);
/* Call when V8 may be setting up an isolate on this thread. */
void hook_new_isolate(void);

/* The hooks of one isolate. Only its own thread uses them. */
typedef struct {
    void *isolate;
    Version v8_version;
    /* NULL before the hooks start, and once the isolate's environment has ended. */
    Ring *ring;
    /* Our scripts see these two in an array. */
    struct {
        uint32_t context, completes_job;
    } shared;
} Hooked;

/* Safe to read in a signal handler. */
extern __thread Hooked hooked __attribute__((tls_model("initial-exec")));

/* await_hook.c: V8's promise hook. */

void prepare_awaits(Version v8_version);
/* These two are for the isolate of the calling thread, while it has a ring. */
void follow_awaits(void);
void end_awaits(void);
/* The functions that are running, under those that await them. 0 if they cannot be told. */
uint32_t chain_of_callers(void);

/* node_callers.c */

void prepare_callers(void);
/* Innermost first. Gives their number, which is 0 if any is unknown. */
int read_callers(AwaitSite *sites, int most);

/* node_context.c: the request or the labels that a thread works for. */

/* Flags of a context. */
enum { IS_UNSURE = 1, HAS_HANDED_BACK = 4 };

void enter_context(uint32_t context);
void enter_job(uint32_t context);
void leave_job(void);
void export_contexts(NodeEnv env, NodeValue exports);

/* node_queues.c: work that one request does for others. */

/* At the start of each job, with the promise that V8 names for it. */
void look_at_job(Tagged job, Tagged promise);
/* When a job is about to resolve or reject a promise, other than that of an async function. */
void look_at_settling(Tagged job, Tagged promise);

/* node_pool.c: libuv's thread pool. */

void prepare_pool(void);
void export_pool(NodeEnv env, NodeValue exports);

/* node_bridge.c: the native functions that our scripts call. */

/* Ends the hooks with the isolate's environment. */
void end_hooks_with(NodeEnv env);
void export_bridge(NodeEnv env, NodeValue exports);
