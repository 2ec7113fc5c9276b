#include "await_chains.h"

enum {
    MOST_USED = CHAIN_SLOTS / 4 * 3,
    PERIOD_NS = 100000000,
    WAITS_IN_A_PERIOD = 2048,
    /* Beyond that number, each run of this many doubles what is long enough. */
    WAITS_TO_DOUBLE = 256,
    SHORTEST_ALONE_NS = 20000,
    /* A recursion can make new chains far faster than the recorder could name and keep them. */
    NS_TO_EARN_A_LINK = 200000,
    MOST_LINKS_SAVED_UP = 50000,
};

static void tell_of_sum(Chains *chains, Chain *chain) {
    Record wait = {RECORD_WAIT, 0, chain->id, chain->count, chain->context, chain->length, chain->since};
    if (chain->count) write_record(chains->ring, wait, NULL);
    chain->count = chain->length = 0;
}

void tell_of_all_sums(Chains *chains) {
    while (chains->listed) {
        Chain *chain = chains->with_sums[--chains->listed];
        chain->is_listed = false;
        tell_of_sum(chains, chain);
    }
}

static void forget_chains(Chains *chains, uint64_t now) {
    tell_of_all_sums(chains);
    write_record(chains->ring, (Record){RECORD_LINKS_FORGOTTEN, 0, chains->last_id, .time = now}, NULL);
    memset(chains->slots, 0, sizeof chains->slots);
    chains->used = 0;
}

void begin_chains(Chains *chains, Ring *ring) {
    chains->ring = ring, chains->long_enough = SHORTEST_ALONE_NS, chains->last_id = AWAITED;
    chains->links_left = MOST_LINKS_SAVED_UP;
}

void prepare_chains(Chains *chains, uint64_t now) {
    if (chains->used + DEEPEST_CHAIN >= MOST_USED) forget_chains(chains, now);
    if (now - chains->period_start < PERIOD_NS) return;
    tell_of_all_sums(chains);
    if (chains->told_in_period < WAITS_IN_A_PERIOD / 2) chains->long_enough /= 4;
    if (chains->long_enough < SHORTEST_ALONE_NS) chains->long_enough = SHORTEST_ALONE_NS;
    chains->links_left += (now - chains->period_start) / NS_TO_EARN_A_LINK;
    if (chains->links_left > MOST_LINKS_SAVED_UP) chains->links_left = MOST_LINKS_SAVED_UP;
    chains->period_start = now, chains->told_in_period = 0;
}

Chain *extend_chain(Chains *chains, uint32_t parent, const AwaitSite *site, bool repeats,
                    uint64_t now) {
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = ((uint64_t)parent << 32 | site->script) * golden;
    hash = (hash ^ ((uint64_t)site->function << 24 ^ site->offset << 1 ^ repeats)) * golden;
    Chain *chain;
    for (size_t slot = hash >> 40; (chain = &chains->slots[slot % CHAIN_SLOTS])->id; slot++)
        if (chain->parent == parent && chain->offset == site->offset &&
            chain->function == site->function && chain->script == site->script &&
            chain->repeats == repeats)
            return chain;
    if (parent >= AWAITED && !chains->links_left)
        return extend_chain(chains, NOT_SEEN, site, repeats, now);
    uint32_t id = chains->last_id + 1;
    uint16_t kind = repeats ? RECORD_REPEATED_LINK : RECORD_LINK;
    Record link = {kind, 0, id, parent, site->offset, site->bytecode, now};
    if (!id || !write_record(chains->ring, link, NULL)) return NULL;
    chains->last_id = id, chains->used++, chains->links_left -= parent >= AWAITED;
    *chain = (Chain){parent, site->script, site->function, site->offset, id, repeats};
    return chain;
}

void add_wait(Chains *chains, Chain *chain, uint64_t start, uint64_t end, uint32_t context) {
    /* A long wait keeps its own time and context. */
    Chain alone = {.id = chain->id};
    if (end - start >= chains->long_enough) chain = &alone;
    if (!chain->count++) chain->since = start;
    chain->length += end - start, chain->context = context;
    if (chain->length < chains->long_enough) {
        if (!chain->is_listed) chain->is_listed = true, chains->with_sums[chains->listed++] = chain;
        return;
    }
    tell_of_sum(chains, chain);
    if (++chains->told_in_period > WAITS_IN_A_PERIOD && chains->told_in_period % WAITS_TO_DOUBLE == 0)
        chains->long_enough *= 2;
}
