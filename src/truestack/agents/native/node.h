/* The parts of the preloaded library that serve `record --async`. */
#pragma once
#include "modules.h"
#include "node_api.h"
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
} Hooked;

/* Safe to read in a signal handler. */
extern __thread Hooked hooked __attribute__((tls_model("initial-exec")));

/* await_hook.c: V8's promise hook. */

void prepare_awaits(Version v8_version);
/* These two are for the isolate of the calling thread, while it has a ring. */
void follow_awaits(void);
void end_awaits(void);

/* node_bridge.c: the native functions that our scripts call. */

void export_bridge(NodeEnv env, NodeValue exports);
