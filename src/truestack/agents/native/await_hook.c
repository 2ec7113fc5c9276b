/* V8's promise hook, under --async. At the start of each promise job it finds the async functions
 * that wait for that job, and how long the one that resumes has waited.
 *
 * A wait counts once, at the innermost await. So while an await has a deeper one below it, it is
 * *covered*, and its own clock is set forward.
 */
#include "await_chains.h"
#include "node.h"

enum {
    /* v8::PromiseHookType */
    INIT = 0, RESOLVE, BEFORE, AFTER,
    MOST_CALLERS = 48,
    MOST_STEPS = 4 * DEEPEST_CHAIN,
    /* Taking a sample holds a thread up for longer than this, so no shorter job has had one. */
    SHORTEST_SAMPLED_JOB_NS = 700,
    /* What is left of a covered await is its own wait, unless it is only the result on its way. */
    SHORTEST_REMAINDER_NS = 50000,
    /* Optimized code gives the offset of an await as one more than the interpreter does. */
    OFFSET_SLACK = 1,
};

/* The `mark` of an await's ticket is the tick from which its wait counts, or 0. That of the promise
 * of a call that has been resumed is the furthest offset from which it was. */
enum { TICK_BITS = 10 };
/* Ticks come round after 19 hours. */
#define TICK_MASK ((UINT64_C(1) << 36) - 1)

typedef void Hook(int event, const Tagged *promise, const Tagged *parent);

static struct {
    void (*set_hook)(void *isolate, Hook *hook);
    int (*count_spare_words)(const Tagged *object);
} api;

typedef struct {
    bool has_spare_words;
    const Tagged *job_slot;
    uint64_t job_start;
    uint32_t job_chain;
    /* Innermost first. */
    Awaiter awaiters[DEEPEST_CHAIN];
    Chains chains;
} Follower;

static __thread Follower *follower __attribute__((tls_model("initial-exec")));

static void end_job(Follower *self, uint64_t now) {
    if (!self->job_start) return;
    Record job = {RECORD_JOB, 0, self->job_chain, .wide = now - self->job_start, self->job_start};
    /* The rest of the ring is for records whose loss would do more harm. */
    if (job.wide >= SHORTEST_SAMPLED_JOB_NS && !is_crowded(hooked.ring))
        write_record(hooked.ring, job, NULL);
    show_running_job(hooked.ring, self->job_start = 0, 0);
}

void end_awaits(void) {
    Follower *self = follower;
    if (!self) return;
    follower = NULL;
    api.set_hook(hooked.isolate, NULL);
    end_job(self, monotonic_ns());
    tell_of_all_sums(&self->chains);
    SYSTEM_CALL(SYS_munmap, self, sizeof *self);
}

static void give_up(void) {
    write_record(hooked.ring, (Record){RECORD_AWAITS_UNKNOWN, .time = monotonic_ns()}, NULL);
    end_awaits();
}

/* 0 for an await from before the hook. */
static uint64_t waiting_since(Tagged ticket, uint64_t now) {
    uint64_t tick = note_on(ticket)->mark;
    return tick ? now - ((((now >> TICK_BITS) - tick) & TICK_MASK) << TICK_BITS) : 0;
}

static void restart_clock(Tagged ticket, uint64_t now, bool is_covered) {
    PromiseNote *note = note_on(ticket);
    note->mark = now >> TICK_BITS, note->is_covered = is_covered, note->was_covered = true;
}

static void count_wait(Follower *self, Tagged ticket, Chain *chain, uint64_t start, uint64_t end) {
    uint64_t shortest = note_on(ticket)->was_covered ? SHORTEST_REMAINDER_NS : 0;
    if (chain && start && end >= start + shortest)
        add_wait(&self->chains, chain, start, end, context_of(ticket));
}

/* A wait has ended at or below the await `deeper`. What came before that began is this one's own.
 * If `deeper` has been covered itself, its beginning was dealt with then. */
static void cover(Follower *self, Tagged ticket, Chain *chain, Tagged deeper, uint64_t now) {
    if (!ticket) return;
    bool is_first = !note_on(ticket)->is_covered && deeper && !note_on(deeper)->was_covered;
    uint64_t start = waiting_since(ticket, now);
    restart_clock(ticket, now, true);
    if (is_first) count_wait(self, ticket, chain, start, waiting_since(deeper, now));
}

/* A call has returned. Its caller may still wait: for what it returned, or for a sibling. */
static void uncover_caller(Tagged promise) {
    Awaiter caller;
    int steps = MOST_STEPS;
    note_on(promise)->is_of_call = false;
    if (find_awaiter(promise, &caller, &steps) == AWAITED && caller.ticket)
        restart_clock(caller.ticket, monotonic_ns(), false);
}

static uint32_t furthest_offset(Tagged promise) {
    return promise && note_on(promise)->is_of_call ? note_on(promise)->mark : 0;
}

/* Only a loop leads back to an earlier offset. */
static bool is_repeated(Tagged generator, const AwaitSite *site) {
    return site->offset <= furthest_offset(promise_of(generator)) + OFFSET_SLACK;
}

/* Fills `awaiters`, and gives their number. */
static int find_awaiters(Follower *self, Tagged promise, ChainEnd *end) {
    int depth = 0, steps = MOST_STEPS;
    for (; promise; promise = promise_of(self->awaiters[depth++].generator)) {
        *end = depth < DEEPEST_CHAIN ? find_awaiter(promise, &self->awaiters[depth], &steps) : TOO_LONG;
        if (*end != AWAITED) return depth;
    }
    *end = SEVERAL_WAIT;
    return depth;
}

static void begin_job(Follower *self, Tagged job, Tagged promise) {
    Chains *chains = &self->chains;
    uint64_t now = monotonic_ns();
    /* A job may run others, in a context with a queue of its own. */
    end_job(self, now);
    prepare_chains(chains, now);
    look_at_job(job, promise);
    Tagged resumed = resumed_by(job), awaited = resumed ? promise_of(resumed) : promise;
    ChainEnd end;
    int depth = find_awaiters(self, awaited, &end);
    uint32_t id = end;
    AwaitSite site;
    while (depth--) {
        Awaiter *awaiter = &self->awaiters[depth];
        Tagged inner = depth ? awaiter[-1].generator : resumed;
        if (!read_await_site(awaiter->generator, &site)) {
            id = NOT_SEEN;
            continue;
        }
        /* An iterator's results can only come one after another. */
        bool repeats = is_repeated(awaiter->generator, &site) &&
                       !(inner && is_async_generator(inner)) && !is_of_for_await(&site);
        Chain *chain = extend_chain(chains, id, &site, repeats, now);
        id = chain ? chain->id : NOT_SEEN;
        if (resumed) cover(self, awaiter->ticket, chain, depth ? awaiter[-1].ticket : promise, now);
    }
    if (resumed && read_await_site(resumed, &site)) {
        bool repeats = is_repeated(resumed, &site);
        Chain *chain = extend_chain(chains, id, &site, repeats && !is_of_for_await(&site), now);
        count_wait(self, promise, chain, waiting_since(promise, now), now);
        if (awaited && !repeats)
            note_on(awaited)->mark = site.offset, note_on(awaited)->is_of_call = true;
    }
    show_running_job(chains->ring, self->job_start = now, self->job_chain = id);
}

static void before(Follower *self, Tagged promise) {
    if (is_abandoned(hooked.ring)) return end_awaits();
    if (!self->job_slot && !(self->job_slot = find_job_slot(hooked.isolate, promise)))
        return give_up();
    if (is_job_of(*self->job_slot, promise)) begin_job(self, *self->job_slot, promise);
}

static void on_promise(int event, const Tagged *promise, const Tagged *parent) {
    Follower *self = follower;
    if (!self) return;
    if (!self->has_spare_words) {
        /* A handle is the address of a pointer, unless V8 was built otherwise. */
        if ((uintptr_t)promise & 1 || api.count_spare_words(promise) != 1) return give_up();
        self->has_spare_words = true;
    }
    switch (event) {
    case INIT:
        set_context(*promise, hooked.shared.context);
        if (is_promise(*parent)) note_on(*promise)->mark = monotonic_ns() >> TICK_BITS;
        return;
    case RESOLVE:
        if (note_on(*promise)->is_of_call) uncover_caller(*promise);
        else if (self->job_start) look_at_settling(*self->job_slot, *promise);
        return;
    case BEFORE:
        enter_job(context_of(*promise));
        return before(self, *promise);
    case AFTER:
        leave_job();
        return end_job(self, monotonic_ns());
    }
}

uint32_t chain_of_callers(void) {
    AwaitSite sites[MOST_CALLERS];
    Follower *self = follower;
    int depth = self ? read_callers(sites, MOST_CALLERS) : 0;
    if (!depth) return NOT_SEEN;
    uint64_t now = monotonic_ns();
    uint32_t id = depth == MOST_CALLERS ? TOO_LONG : self->job_start ? self->job_chain : OUTSIDE_JOBS;
    prepare_chains(&self->chains, now);
    while (depth--) {
        Chain *chain = extend_chain(&self->chains, id, &sites[depth], false, now);
        id = chain ? chain->id : NOT_SEEN;
    }
    return id;
}

void prepare_awaits(Version v8_version) {
    api.count_spare_words = find_symbol("_ZNK2v86Object18InternalFieldCountEv");
    api.set_hook = find_symbol("_ZN2v87Isolate14SetPromiseHookEPFvNS_15PromiseHookTypeENS_5LocalINS_"
                               "7PromiseEEENS2_INS_5ValueEEEE");
    Module v8 = module_at(api.set_hook);
    if (!api.count_spare_words || !api.set_hook || !learn_promise_layout(&v8, v8_version))
        api.set_hook = NULL;
}

void follow_awaits(void) {
    if (follower || !hooked.ring) return;
    int protection = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
    if (api.set_hook) follower = (Follower *)map_memory(sizeof *follower, protection, flags, -1, 0);
    if (!follower) return give_up();
    begin_chains(&follower->chains, hooked.ring);
    api.set_hook(hooked.isolate, on_promise);
}
