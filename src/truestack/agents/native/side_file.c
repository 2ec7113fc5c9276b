#include "side_file.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/statfs.h>

#include "notices.h"
#include "settings.h"

#ifndef SYS_memfd_create /* which is younger than the oldest headers */
#define SYS_memfd_create 319
#endif

enum {
    /* A program with a lower limit may need every descriptor. */
    FEWEST_DESCRIPTORS = 64,
    /* select() can wait only on lower ones, and many daemons close no higher ones. */
    USUAL_DESCRIPTOR = 1024,
    DESCRIPTORS_WANTED = 4,
    CLOSE_ON_EXEC_MEMFD = 1,
    FREE_BYTES_TO_START = 1 << 20,
    BYTES_BETWEEN_DISK_CHECKS = 1 << 16,
    /* It counts against the program's memory limit. */
    CAP_IN_MEMORY = 32 << 20,
    /* A recorder frees what it has read, so only one that was killed lets a file take this much. */
    CAP_ON_BLOCKS = (1 << 30) / 512,
    SMALLEST_USEFUL_FILE = 1 << 16,
};

/* Of all side files together. A fork inherits these, and starts anew with its first file. */
static pid_t counted_process;
static uint64_t bytes_written;
static bool have_ended;

static bool end_all(Notice why) {
    if (!__atomic_exchange_n(&have_ended, true, __ATOMIC_SEQ_CST)) post_notice(why);
    return false;
}

static Notice notice_for(long error) {
    if (error == -ENOSPC || error == -EDQUOT) return DISK_FULL;
    if (error == -EMFILE || error == -ENFILE) return NO_DESCRIPTOR;
    return error == -EFBIG ? FILE_SIZE_LIMIT : WRITE_FAILED;
}

static uint64_t file_size_limit(void) {
    struct rlimit limit = {RLIM_INFINITY};
    SYSTEM_CALL(SYS_getrlimit, RLIMIT_FSIZE, &limit);
    return limit.rlim_cur;
}

static bool has_room(int descriptor, uint64_t bytes) {
    struct statfs disk;
    if (SYSTEM_CALL(SYS_fstatfs, descriptor, &disk) < 0 || !disk.f_blocks) return true;
    return (uint64_t)disk.f_bavail * disk.f_bsize >= bytes;
}

static int move_high(int descriptor) {
    struct rlimit limit = {0};
    SYSTEM_CALL(SYS_getrlimit, RLIMIT_NOFILE, &limit);
    int high = -EMFILE;
    if (limit.rlim_cur >= FEWEST_DESCRIPTORS) {
        rlim_t lowest = limit.rlim_cur - DESCRIPTORS_WANTED;
        lowest = lowest < USUAL_DESCRIPTOR ? lowest : USUAL_DESCRIPTOR;
        high = SYSTEM_CALL(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, lowest);
    }
    SYSTEM_CALL(SYS_close, descriptor);
    return high;
}

/* Takes over a descriptor, or the error in its place. Returns 0 or an error. */
static long adopt(SideFile *file, int descriptor) {
    if (descriptor < 0 || (descriptor = move_high(descriptor)) < 0) return descriptor;
    long error = has_room(descriptor, FREE_BYTES_TO_START) ? 0 : -ENOSPC;
    if (!error) error = SYSTEM_CALL(SYS_fcntl, descriptor, F_SETFL, O_APPEND);
    if (!error) error = SYSTEM_CALL(SYS_fstat, descriptor, &file->identity);
    if (!error && !(file->marker = map_memory(1, PROT_READ | PROT_EXEC, MAP_PRIVATE, descriptor, 0)))
        error = -EPERM;
    if (error) SYSTEM_CALL(SYS_close, descriptor);
    file->descriptor = descriptor;
    return error;
}

static long create_on_disk(SideFile *file, int folder_length, const char *name, bool keeps_name) {
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%.*s/%s", folder_length, settings.folder, name);
    int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
    int descriptor = SYSTEM_CALL(SYS_openat, AT_FDCWD, path, flags, 0600);
    if (descriptor < 0) return descriptor;
    if (!keeps_name) SYSTEM_CALL(SYS_unlinkat, AT_FDCWD, path, 0);
    long error = adopt(file, descriptor);
    if (error && keeps_name) SYSTEM_CALL(SYS_unlinkat, AT_FDCWD, path, 0);
    return error;
}

/* As "@NANOSECONDS", if a time namespace shifts this process's clock. A recorder that comes
 * after the process has ended could not find out. */
static void describe_clock_shift(char *text, size_t size) {
    char offsets[128] = "";
    *text = 0;
    int descriptor =
        SYSTEM_CALL(SYS_openat, AT_FDCWD, "/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return;
    SYSTEM_CALL(SYS_read, descriptor, offsets, sizeof offsets - 1);
    SYSTEM_CALL(SYS_close, descriptor);
    if (!starts_with(offsets, "monotonic ")) return;
    const char *at = offsets + strlen("monotonic");
    at += strspn(at, " ");
    bool is_negative = *at == '-';
    at += is_negative;
    unsigned long long seconds = take_number(&at, 10);
    at += strspn(at, " ");
    unsigned long long nanoseconds = take_number(&at, 10);
    long long shift = (is_negative ? -seconds : seconds) * 1000000000 + nanoseconds;
    if (shift) snprintf(text, size, "@%lld", shift);
}

bool create_side_file(SideFile *file, const char *kind) {
    pid_t pid = SYSTEM_CALL(SYS_getpid);
    if (counted_process != pid) counted_process = pid, bytes_written = have_ended = 0;
    if (have_ended || !prepare_notices()) return false;
    if (file_size_limit() < SMALLEST_USEFUL_FILE) return end_all(FILE_SIZE_LIMIT);
    char name[NAME_MAX], shift[24];
    describe_clock_shift(shift, sizeof shift);
    /* Pids repeat across namespaces. */
    unsigned long long now = monotonic_ns();
    snprintf(name, sizeof name, "%x-%llx%s:%s", pid, now, shift, kind);
    *file = (SideFile){0};
    long error = create_on_disk(file, strlen(settings.folder), name, true);
    /* Nobody would remove a file outside the recording's folder, so it has no name. */
    if (error)
        error = create_on_disk(file, strrchr(settings.folder, '/') - settings.folder, name, false);
    if ((file->is_in_memory = error))
        error = adopt(file, SYSTEM_CALL(SYS_memfd_create, name, CLOSE_ON_EXEC_MEMFD));
    if (error) return end_all(notice_for(error));
    file->creator = pid;
    return true;
}

static bool is_still_open(const SideFile *file, struct stat *now) {
    /* The marker keeps the inode from being given to another file. */
    return file->creator && SYSTEM_CALL(SYS_fstat, file->descriptor, now) == 0 &&
           is_same_file(now, &file->identity);
}

bool is_held(const SideFile *file) {
    struct stat now;
    return file->creator == SYSTEM_CALL(SYS_getpid) && is_still_open(file, &now);
}

/* Past RLIMIT_FSIZE the kernel sends SIGXFSZ, which would kill the program or run its handler. */
static long write_without_signal(int descriptor, const struct iovec *parts, int part_count) {
    uint64_t signal = UINT64_C(1) << (SIGXFSZ - 1), mask, pending = 0;
    SYSTEM_CALL(SYS_rt_sigprocmask, SIG_BLOCK, &signal, &mask, sizeof mask);
    if (mask & signal) SYSTEM_CALL(SYS_rt_sigpending, &pending, sizeof pending);
    long written;
    do written = SYSTEM_CALL(SYS_writev, descriptor, parts, part_count);
    while (written == -EINTR);
    if (written == -EFBIG && !(pending & signal))
        SYSTEM_CALL(SYS_rt_sigtimedwait, &signal, NULL, &(struct timespec){0}, sizeof signal);
    if (!(mask & signal)) SYSTEM_CALL(SYS_rt_sigprocmask, SIG_UNBLOCK, &signal, NULL, sizeof signal);
    return written;
}

static bool is_over_cap(const SideFile *file, const struct stat *now, uint64_t total) {
    if (file->is_in_memory && total > CAP_IN_MEMORY) return true;
    return now->st_nlink ? now->st_blocks > CAP_ON_BLOCKS : total > settings.size_cap;
}

bool append_to_side_file(const SideFile *file, const struct iovec *parts, int part_count) {
    if (__atomic_load_n(&have_ended, __ATOMIC_SEQ_CST)) return false;
    struct stat now;
    if (file->creator != SYSTEM_CALL(SYS_getpid)) return end_all(FORKED);
    if (!is_still_open(file, &now)) return end_all(DESCRIPTOR_CLOSED);

    uint64_t size = 0;
    for (int index = 0; index < part_count; index++) size += parts[index].iov_len;
    uint64_t total = __atomic_add_fetch(&bytes_written, size, __ATOMIC_RELAXED);
    if (is_over_cap(file, &now, total)) return end_all(SIZE_CAP);
    /* A recorder frees parts of a file with a name. Its process may have one more. */
    uint64_t taken = now.st_nlink ? 2 * 512 * (uint64_t)now.st_blocks : total;
    if (total % BYTES_BETWEEN_DISK_CHECKS < size && !has_room(file->descriptor, taken + size))
        return end_all(DISK_FULL);

    long written = write_without_signal(file->descriptor, parts, part_count);
    if (written < 0) return end_all(notice_for(written));
    if ((uint64_t)written == size) return true;
    /* A write that falls short tells no cause. */
    return end_all(now.st_size + size > file_size_limit() ? FILE_SIZE_LIMIT : DISK_FULL);
}

void release_side_file(SideFile *file) {
    struct stat now;
    if (is_still_open(file, &now)) SYSTEM_CALL(SYS_close, file->descriptor);
    if (file->creator) SYSTEM_CALL(SYS_munmap, file->marker, 1);
    *file = (SideFile){0};
}
