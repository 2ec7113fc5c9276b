/* Timestamped records from one thread to the recorder, in a file that both have mapped.
 * pipeline/hooks/ring.py reads them.
 *
 * - Writing makes no system call, never waits, and is safe in a signal handler on the same thread.
 * - A record that finds no room is dropped and counted. The next one written follows a GAP.
 * - It holds no descriptor, and its blocks are taken at the start, so a full disk raises no signal.
 */
#pragma once
#include "system.h"

/* The kinds that the ring writes itself. `Kind` in ring.py lists all. */
enum { RECORD_PAYLOAD, RECORD_GAP };
enum { LARGEST_PAYLOAD = UINT16_MAX };

/* The kind says what its numbers mean. */
typedef struct {
    uint16_t kind, payload_size;
    uint32_t a, b, c;
    uint64_t wide;
    /* By monotonic_ns. */
    uint64_t time;
} Record;

typedef struct Ring Ring;

/* For the calling thread. NULL if it cannot be had. */
Ring *create_ring(void);
/* False if it was dropped. */
bool write_record(Ring *ring, Record record, const void *payload);
/* For any thread, one at a time. The record has no payload, and its `wide` is ours: it keeps the
 * record from being read before those written earlier. False if there was no room. */
bool write_as_guest(Ring *ring, Record record);
/* How much of it the recorder has yet to take. */
int sixteenths_used(const Ring *ring);
/* Whether the recorder lags so far that a record which can be spared should be. */
bool is_crowded(const Ring *ring);
/* A promise job gets its record when it ends, which may be never. A start of 0 shows none. */
void show_running_job(Ring *ring, uint64_t start, uint32_t chain);
/* When the context of the last record was left, which the next will tell. 0 while it lasts. */
void show_context_left(Ring *ring, uint64_t time);
/* All of the thread's collections from this time are ours. A record could be lost, or read late. */
void show_exit_collections(Ring *ring, uint64_t start);
/* Whether the recorder has said that it reads no more, or has not read for minutes. */
bool is_abandoned(const Ring *ring);
void release_ring(Ring *ring);
