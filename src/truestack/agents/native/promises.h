/* Reads who awaits a promise from V8's heap. That is safe only on the isolate's own thread, in a
 * call from V8, since nothing can move under it. Every object's type is checked before its fields.
 */
#pragma once
#include "v8.h"
#include "versions.h"

/* Why a chain of awaiters goes no further. As in pipeline/hooks/await_chains.py. */
typedef enum {
    NOT_SEEN,
    NOT_AWAITED,
    GOES_TO_CALLBACK,
    SEVERAL_WAIT,
    NO_LONGER_AWAITED,
    TOO_LONG,
    OUTSIDE_JOBS,
    /* It goes on. Also the number of the ends. */
    AWAITED,
} ChainEnd;

/* An async function or generator that is suspended at an `await`. */
typedef struct {
    Tagged generator;
    /* Under a hook V8 makes a promise for each `await`, which the program never sees. */
    Tagged ticket;
} Awaiter;

/* Where that `await` is. All but `bytecode` stay the same when objects move. */
typedef struct {
    uint32_t script, function, offset;
    Tagged bytecode;
} AwaitSite;

/* False if this V8 is not one whose layout we know. The rest may be called only if it is. */
bool learn_promise_layout(const Module *v8, Version version);

/* The word of an isolate that holds the running job, which must be that of `promise`; or NULL. */
const Tagged *find_job_slot(const void *isolate, Tagged promise);
/* Whether a job, which may be any value, is the one for which V8 names `promise` to its hook. */
bool is_job_of(Tagged job, Tagged promise);
/* The generator that a job resumes, or 0. */
Tagged resumed_by(Tagged job);
/* Whether a job makes a promise follow the one with which it was resolved. */
bool is_adoption(Tagged job);
/* Whether it only passes a result on to another promise, as that of `then(resolve)` does. */
bool is_forwarding(Tagged job);

bool is_promise(Tagged value);
/* Whether it is pending, and has an `await` or a `then`. */
bool has_reactions(Tagged promise);
/* What a generator's callers wait for, or 0 if they wait for several things or none. */
Tagged promise_of(Tagged generator);
bool is_async_generator(Tagged generator);
/* Looks through `then`, combinators and resolving functions, each of which takes one of `steps`. */
ChainEnd find_awaiter(Tagged promise, Awaiter *found, int *steps);
bool read_await_site(Tagged generator, AwaitSite *site);
/* Whether it is the one by which a `for await` gets its next item. */
bool is_of_for_await(const AwaitSite *site);
/* As `read_await_site`, for a call in a running function, given as a v8::StackFrame. */
bool read_call_site(Tagged frame, AwaitSite *site);

/* Node gives each promise a word for an embedder, and leaves it zero. */
typedef struct __attribute__((may_alias)) {
    /* Stays 0, so that the collector takes the word for a number. */
    uint64_t tag : 1;
    /* await_hook.c says what these mean. On a promise that another context has settled,
     * node_queues.c sets `is_covered`, and keeps that context in `mark`. */
    uint64_t is_of_call : 1, is_covered : 1, was_covered : 1, mark : 36;
    /* The request and labels under which it was made. */
    uint64_t context : 24;
} PromiseNote;

static inline PromiseNote *note_on(Tagged promise) { return (PromiseNote *)(promise - 1 + 40); }
static inline uint32_t context_of(Tagged promise) { return note_on(promise)->context; }
static inline void set_context(Tagged promise, uint32_t context) { note_on(promise)->context = context; }
