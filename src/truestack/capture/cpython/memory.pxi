# A process's memory during one reading, in blocks. The blocks that the last reading used are
# fetched in one call, since the next stack is mostly the same.

cdef enum:
    BLOCK = 1024
    SLOT_BITS = 10
    SLOTS = 1 << SLOT_BITS
    MOST_PREFETCHED = 512

cdef struct Slot:
    uint64_t address
    # The readings in which it was last filled, and last used.
    uint64_t filled, used

cdef struct Memory:
    uint32_t tid
    uint64_t reading
    # Of /proc/PID/mem, where process_vm_readv is denied; else -1.
    int file
    # Some read has failed since this was cleared. What such a read gives is zeros.
    bint has_failed
    int used_count
    int[MOST_PREFETCHED] used
    Slot[SLOTS] slots
    uint8_t[SLOTS][BLOCK] blocks


cdef inline uint64_t spread(uint64_t value, int bits) noexcept nogil:
    return value * 0x9E3779B97F4A7C15ULL >> (64 - bits)


cdef bint fetch(uint32_t tid, int* file, uint64_t address, void* into, size_t size) noexcept nogil:
    cdef iovec local = iovec(into, size), remote = iovec(<void*>address, size)
    cdef char[32] path
    cdef ssize_t count
    if file[0] < 0:
        count = process_vm_readv(tid, &local, 1, &remote, 1, 0)
        if count >= 0 or (errno != EPERM and errno != ENOSYS):
            return count == <ssize_t>size
        # Docker 20.10's seccomp profile allows ptrace and denies that call.
        snprintf(path, sizeof(path), "/proc/%u/mem", tid)
        file[0] = open_file(path, O_RDONLY | O_CLOEXEC)
    return file[0] >= 0 and pread(file[0], into, size, address) == <ssize_t>size


cdef void begin_reading(Memory* memory, uint32_t tid) noexcept nogil:
    cdef iovec[MOST_PREFETCHED] local, remote
    cdef int index, count = memory.used_count if tid == memory.tid else 0
    cdef ssize_t size = 0
    memory.tid, memory.used_count, memory.file, memory.has_failed = tid, 0, -1, False
    memory.reading += 1
    for index in range(count):
        local[index] = iovec(&memory.blocks[memory.used[index]][0], BLOCK)
        remote[index] = iovec(<void*>memory.slots[memory.used[index]].address, BLOCK)
    if count:
        size = max(process_vm_readv(tid, local, count, remote, count, 0), 0)
    for index in range(size // BLOCK):
        memory.slots[memory.used[index]].filled = memory.reading


cdef void end_reading(Memory* memory) noexcept nogil:
    if memory.file >= 0:
        close(memory.file)
    memory.file = -1


cdef const uint8_t* block_at(Memory* memory, uint64_t address) noexcept nogil:
    cdef int index = spread(address // BLOCK, SLOT_BITS)
    cdef Slot* slot = &memory.slots[index]
    if slot.filled != memory.reading or slot.address != address:
        slot.filled = 0
        if not fetch(memory.tid, &memory.file, address, memory.blocks[index], BLOCK):
            return NULL
        slot.address, slot.filled = address, memory.reading
    if slot.used != memory.reading and memory.used_count < MOST_PREFETCHED:
        slot.used, memory.used[memory.used_count] = memory.reading, index
        memory.used_count += 1
    return memory.blocks[index]


cdef void copy(Memory* memory, uint64_t address, void* into, size_t size) noexcept nogil:
    cdef const uint8_t* block
    cdef size_t done = 0, skipped, part
    while done < size:
        skipped = (address + done) % BLOCK
        part = min(size - done, BLOCK - skipped)
        block = block_at(memory, address + done - skipped)
        if block == NULL:
            memory.has_failed = True
            memset(into, 0, size)
            return
        memcpy(<uint8_t*>into + done, block + skipped, part)
        done += part


cdef inline uint64_t word(Memory* memory, uint64_t address) noexcept nogil:
    cdef uint64_t value
    copy(memory, address, &value, 8)
    return value


cdef inline int32_t half_word(Memory* memory, uint64_t address) noexcept nogil:
    cdef int32_t value
    copy(memory, address, &value, 4)
    return value


cdef inline uint8_t byte(Memory* memory, uint64_t address) noexcept nogil:
    cdef uint8_t value
    copy(memory, address, &value, 1)
    return value
