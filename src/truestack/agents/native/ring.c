#include "ring.h"

#include <sys/resource.h>
#include <sys/statfs.h>

#include "settings.h"

enum { SLOT_COUNT = 1 << 18, GUEST_COUNT = 1 << 12, FREE_RINGS_TO_START = 4 };
#define LONGEST_GAP_NS UINT64_C(120000000000)

typedef union {
    Record record;
    struct {
        uint16_t kind;
        char bytes[sizeof(Record) - sizeof(uint16_t)];
    } payload;
} Slot;

/* Counts of slots never wrap. Each side has a cache line of its own. */
struct Ring {
    uint64_t published, lost, reserved, gap_start, writers, job_start, job_chain, context_left;
    /* The recorder writes these. */
    uint64_t taken, is_closed, guests_taken;
    /* Other threads write this. */
    uint64_t guests_published;
    /* The thread writes this, once. */
    uint64_t exit_collections, unused[3];
    Slot slots[SLOT_COUNT];
    Record guests[GUEST_COUNT];
};

static bool can_afford(int descriptor) {
    struct rlimit limit = {0};
    struct statfs disk;
    SYSTEM_CALL(SYS_getrlimit, RLIMIT_FSIZE, &limit);
    return limit.rlim_cur >= sizeof(Ring) && SYSTEM_CALL(SYS_fstatfs, descriptor, &disk) == 0 &&
           (!disk.f_blocks ||
            (uint64_t)disk.f_bavail * disk.f_bsize >= FREE_RINGS_TO_START * sizeof(Ring));
}

static bool take_blocks(int descriptor) {
    static char zeros[1 << 16];
    long result = SYSTEM_CALL(SYS_fallocate, descriptor, 0, 0, sizeof(Ring));
    if (result != -EOPNOTSUPP) return result == 0;
    for (size_t left = sizeof(Ring); left; left -= result) {
        result = SYSTEM_CALL(SYS_write, descriptor, zeros, left < sizeof zeros ? left : sizeof zeros);
        if (result <= 0) return false;
    }
    return true;
}

/* 0 where the kernel has no such namespaces. */
static unsigned long long namespace_of(const char *path) {
    struct stat found;
    return SYSTEM_CALL(SYS_newfstatat, AT_FDCWD, path, &found, 0) == 0 ? found.st_ino : 0;
}

Ring *create_ring(void) {
    char path[PATH_MAX + NAME_MAX], draft[sizeof path + 8];
    /* The namespaces tell the recorder whether our ids and times are its own. */
    snprintf(path, sizeof path, "%s/rings/%ld-%ld-%llu-%llu-%llu", settings.folder,
             SYSTEM_CALL(SYS_getpid), SYSTEM_CALL(SYS_gettid), (unsigned long long)monotonic_ns(),
             namespace_of("/proc/self/ns/pid"), namespace_of("/proc/self/ns/time"));
    snprintf(draft, sizeof draft, "%s.draft", path);
    int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
    int descriptor = SYSTEM_CALL(SYS_openat, AT_FDCWD, draft, flags, 0600);
    if (descriptor < 0) return NULL;
    Ring *ring = NULL;
    if (can_afford(descriptor) && take_blocks(descriptor))
        ring = (Ring *)map_memory(sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    SYSTEM_CALL(SYS_close, descriptor);
    if (ring && SYSTEM_CALL(SYS_linkat, AT_FDCWD, draft, AT_FDCWD, path, 0) < 0)
        release_ring(ring), ring = NULL;
    SYSTEM_CALL(SYS_unlinkat, AT_FDCWD, draft, 0);
    return ring;
}

static bool reserve(Ring *ring, uint64_t count, uint64_t *first) {
    *first = __atomic_load_n(&ring->reserved, __ATOMIC_RELAXED);
    do {
        if (*first + count - __atomic_load_n(&ring->taken, __ATOMIC_ACQUIRE) > SLOT_COUNT) return false;
    } while (!__atomic_compare_exchange_n(&ring->reserved, first, *first + count, false,
                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return true;
}

static bool fill_slots(Ring *ring, Record record, const char *payload) {
    const size_t room = sizeof ring->slots[0].payload.bytes;
    uint64_t at, gap_start = ring->gap_start;
    if (!reserve(ring, !!gap_start + 1 + (record.payload_size + room - 1) / room, &at)) return false;
    if (gap_start) {
        ring->slots[at++ % SLOT_COUNT].record = (Record){RECORD_GAP, .time = gap_start};
        ring->gap_start = 0;
    }
    ring->slots[at++ % SLOT_COUNT].record = record;
    for (size_t done = 0; done < record.payload_size; done += room) {
        Slot *slot = &ring->slots[at++ % SLOT_COUNT];
        size_t left = record.payload_size - done;
        slot->payload.kind = RECORD_PAYLOAD;
        memcpy(slot->payload.bytes, payload + done, left < room ? left : room);
    }
    return true;
}

bool write_record(Ring *ring, Record record, const void *payload) {
    ring->writers++;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    bool is_written = fill_slots(ring, record, payload);
    if (!is_written) {
        __atomic_add_fetch(&ring->lost, 1, __ATOMIC_RELAXED);
        if (!ring->gap_start) ring->gap_start = monotonic_ns();
    }
    /* A handler that has interrupted a writer leaves publishing to that one, which looks again. */
    for (bool is_done = false; !is_done; ring->writers += !is_done) {
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        if (ring->writers == 1) __atomic_store_n(&ring->published, ring->reserved, __ATOMIC_RELEASE);
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        ring->writers--;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        is_done = ring->writers || ring->published == ring->reserved;
    }
    return is_written;
}

bool write_as_guest(Ring *ring, Record record) {
    uint64_t at = ring->guests_published;
    if (at - __atomic_load_n(&ring->guests_taken, __ATOMIC_ACQUIRE) >= GUEST_COUNT) return false;
    record.wide = __atomic_load_n(&ring->published, __ATOMIC_ACQUIRE);
    ring->guests[at % GUEST_COUNT] = record;
    __atomic_store_n(&ring->guests_published, at + 1, __ATOMIC_RELEASE);
    return true;
}

int sixteenths_used(const Ring *ring) {
    return (ring->reserved - __atomic_load_n(&ring->taken, __ATOMIC_RELAXED)) / (SLOT_COUNT / 16);
}

bool is_crowded(const Ring *ring) { return sixteenths_used(ring) >= 12; }

void show_running_job(Ring *ring, uint64_t start, uint32_t chain) {
    __atomic_store_n(&ring->job_start, 0, __ATOMIC_RELEASE);
    __atomic_store_n(&ring->job_chain, chain, __ATOMIC_RELEASE);
    __atomic_store_n(&ring->job_start, start, __ATOMIC_RELEASE);
}

void show_context_left(Ring *ring, uint64_t time) {
    __atomic_store_n(&ring->context_left, time, __ATOMIC_RELEASE);
}

void show_exit_collections(Ring *ring, uint64_t start) {
    __atomic_store_n(&ring->exit_collections, start, __ATOMIC_RELEASE);
}

bool is_abandoned(const Ring *ring) {
    return __atomic_load_n(&ring->is_closed, __ATOMIC_RELAXED) ||
           (ring->gap_start && monotonic_ns() - ring->gap_start > LONGEST_GAP_NS);
}

void release_ring(Ring *ring) { SYSTEM_CALL(SYS_munmap, ring, sizeof *ring); }
