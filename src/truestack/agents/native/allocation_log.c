/* Writes samples of allocations. When they come faster than the recorder should have to take them,
 * only some are kept, and each of those stands for more bytes.
 */
#include "allocations.h"

/* A sample costs one unit, and one more for each 16 KB of its stack. */
enum { STACK_BYTES_A_UNIT = 16 << 10, NS_TO_EARN_A_UNIT = 500000, FREE_UNITS = 20000 };
/* Each time that so many more are owed, or the ring has filled by a sixteenth, half as many are kept. */
enum { UNITS_A_HALVING = 256, FREE_SIXTEENTHS = 4, MOST_HALVINGS = 16 };

static __thread struct {
    bool is_open, is_writing;
    uint32_t last_id;
    uint64_t last_time, random;
    /* When the units that have been spent will have been earned. */
    uint64_t paid_at;
    /* The chances of the samples so far, less those kept. One is kept when it passes `bar`. */
    double chances, bar;
    uint64_t unrecorded;
} samples __attribute__((tls_model("initial-exec")));

/* SplitMix64. V8's own generator also seeds Math.random, and is left alone. */
double random_fraction(void) {
    uint64_t bits = samples.random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return ((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

bool open_allocation_log(void) {
    samples.random = monotonic_ns() ^ (uintptr_t)&samples;
    return samples.is_open = open_stack_copies();
}

static void write_unrecorded(void) {
    Record record = {RECORD_UNRECORDED, .wide = samples.unrecorded, monotonic_ns()};
    if (samples.unrecorded && write_record(hooked.ring, record, NULL)) samples.unrecorded = 0;
}

void close_allocation_log(void) {
    if (samples.is_open) write_unrecorded();
    samples.is_open = false;
    close_stack_copies();
}

static uint64_t least_weight(uint64_t now) {
    int64_t owed = (int64_t)(samples.paid_at - now) / NS_TO_EARN_A_UNIT - FREE_UNITS;
    int64_t for_cost = owed / UNITS_A_HALVING, for_room = sixteenths_used(hooked.ring) - FREE_SIXTEENTHS;
    int64_t halvings = for_cost > for_room ? for_cost : for_room;
    if (halvings <= 0) return 0;
    return (uint64_t)BYTES_BETWEEN_SAMPLES << (halvings < MOST_HALVINGS ? halvings : MOST_HALVINGS);
}

/* Keeps the total nearer to the truth than a draw for each would. */
static bool is_drawn(double chance) {
    if ((samples.chances += chance) < samples.bar) return false;
    samples.chances -= samples.bar, samples.bar = 0.5 + random_fraction();
    return true;
}

uint32_t record_allocation(uint64_t weight, Place place) {
    if (!samples.is_open || samples.is_writing) return 0;
    uint64_t now = monotonic_ns(), least = least_weight(now);
    if (weight < least) {
        if (!is_drawn((double)weight / least)) return 0;
        weight = least;
    }
    if (!++samples.last_id) samples.last_id++;
    /* The recorder knows a sample by its time. */
    samples.last_time = now = now > samples.last_time ? now : samples.last_time + 1;
    samples.is_writing = true;
    long size = write_with_stack((Record){RECORD_ALLOCATED, 0, samples.last_id, 0, place, weight, now});
    samples.is_writing = false;
    if (size < 0) return samples.unrecorded += weight, 0;
    write_unrecorded();
    if (samples.paid_at < now) samples.paid_at = now;
    samples.paid_at += NS_TO_EARN_A_UNIT + size * NS_TO_EARN_A_UNIT / STACK_BYTES_A_UNIT;
    return samples.last_id;
}

bool record_freed(uint32_t id, uint64_t time) {
    return !samples.is_open || (sixteenths_used(hooked.ring) < 15 &&
                                write_record(hooked.ring, (Record){RECORD_FREED, 0, id, .time = time}, NULL));
}
