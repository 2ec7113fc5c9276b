/* Notices when the promise code of one request does the work of others, as in a shared queue.
 *
 * To settle another's promise proves nothing, since a pool or a lock is handed on in that way. But
 * code that runs a queue first hands its own request's result back, and then goes on. So from there
 * its context has HAS_HANDED_BACK, which is doubted once it settles another's promise too.
 */
#include "node.h"

/* `Kind` in pipeline/hooks/ring.py says what they hold. */
enum { RECORD_WENT_ON = 15, RECORD_SHARED, RECORD_TOOK_ON };

/* Within the running job: who has settled a promise of their own, who another's, and whose. */
static __thread struct {
    uint32_t of_own, of_other, other;
} settlers __attribute__((tls_model("initial-exec")));

static uint32_t serial_of(uint32_t context) { return context & ~(IS_UNSURE | HAS_HANDED_BACK); }

static void tell(uint16_t kind, uint32_t worker, uint32_t other) {
    write_record(hooked.ring, (Record){kind, 0, worker, other, .time = monotonic_ns()}, NULL);
}

void look_at_job(Tagged job, Tagged promise) {
    PromiseNote *note = note_on(promise);
    settlers.of_own = settlers.of_other = 0;
    /* It was given no result but a promise for one, so the work has only begun. */
    if (note->is_covered && is_adoption(job)) tell(RECORD_TOOK_ON, note->mark, note->context);
}

void look_at_settling(Tagged job, Tagged promise) {
    uint32_t context = hooked.shared.context, worker = serial_of(context);
    if (!context || !has_reactions(promise) || is_job_of(job, promise)) return;
    PromiseNote *note = note_on(promise);
    uint32_t owner = serial_of(note->context);
    if (owner == worker) {
        if (is_forwarding(job)) return;
        settlers.of_own = worker;
        enter_context(context | HAS_HANDED_BACK);
    } else {
        settlers.of_other = worker, settlers.other = owner;
        if (context & HAS_HANDED_BACK) tell(RECORD_WENT_ON, worker, owner);
        else if (is_forwarding(job)) tell(RECORD_SHARED, worker, owner);
        else note->is_covered = true, note->mark = worker;
    }
    /* One job has results for both, as a batch does. */
    if (settlers.of_own == settlers.of_other) tell(RECORD_SHARED, worker, settlers.other);
}
