/* Gives each chain of awaits a number, so that the recorder is told of it once, and sums the short
 * waits at its end. Its memory is fixed: when that is full, it starts anew.
 */
#pragma once
#include "promises.h"
#include "ring.h"

/* `Kind` in pipeline/hooks/ring.py says what each holds. */
enum {
    RECORD_LINK = 32,
    RECORD_REPEATED_LINK,
    RECORD_LINKS_FORGOTTEN,
    RECORD_JOB,
    RECORD_WAIT,
    RECORD_AWAITS_UNKNOWN,
};

enum { DEEPEST_CHAIN = 128, CHAIN_SLOTS = 1 << 14 };

typedef struct {
    uint32_t parent, script, function, offset;
    /* 0 in a free slot. Those below AWAITED stand for the chains without any await. */
    uint32_t id;
    bool repeats;
    /* Waits that the recorder has yet to be told of. */
    bool is_listed;
    uint32_t count, context;
    uint64_t since, length;
} Chain;

typedef struct {
    Ring *ring;
    uint32_t last_id, used;
    uint64_t links_left;
    /* A sum is told of once it is this long. That rises and falls to bound the rate of records. */
    uint64_t long_enough, period_start;
    uint32_t told_in_period, listed;
    Chain *with_sums[CHAIN_SLOTS];
    Chain slots[CHAIN_SLOTS];
} Chains;

/* `chains` must be zeros. */
void begin_chains(Chains *chains, Ring *ring);
/* Call before the chains of each job are asked for. It makes earlier ones invalid. */
void prepare_chains(Chains *chains, uint64_t now);
/* The chain `parent` and then this await. If new chains come too fast, it may start anew at this
 * await, after NOT_SEEN. NULL if the recorder cannot be told. */
Chain *extend_chain(Chains *chains, uint32_t parent, const AwaitSite *site, bool repeats,
                    uint64_t now);
void add_wait(Chains *chains, Chain *chain, uint64_t start, uint64_t end, uint32_t context);
void tell_of_all_sums(Chains *chains);
