/* The ground that the agents stand on. Include it first.
 *
 * They are linked against no C library, so that they load under glibc 2.17 and later and under musl,
 * whichever built them. They may import only what both have under one name and layout, as listed
 * below. System calls are made directly, which leaves the program's errno alone and is no
 * cancellation point.
 */
#pragma once

#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A program may have a loader and no C library, as Go's have. A strong import would stop it. */
__asm__(".weak __errno_location, __fsetlocking, __tls_get_addr, asprintf, calloc, clock_gettime,"
        "dl_iterate_phdr, environ, fclose, fflush, fnmatch, fopencookie, fprintf, fputc, free,"
        "fwrite, getauxval, memchr, memcmp, memcpy, memmem, memmove, memrchr, memset,"
        "open_memstream, pthread_attr_destroy, pthread_attr_getstack, pthread_getattr_np,"
        "pthread_self, realloc, setenv, setvbuf, snprintf, sprintf, stdout, stpcpy, strchr, strcmp,"
        "strcpy, strcspn, strlen, strncmp, strrchr, strspn, strstr, unsetenv");

/* All else is hidden from the program. */
#define EXPORTED __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Returns minus the error's number on failure. */
static inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    register long x8 __asm__("x8") = number;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
                     : "memory");
    return x0;
#else
#error "truestack runs on x86-64 and AArch64"
#endif
}

#define SYSTEM_CALL_(number, a, b, c, d, e, f, ...) \
    system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYSTEM_CALL(...) SYSTEM_CALL_(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* NULL on failure. */
static inline char *map_memory(size_t size, int protection, int flags, int descriptor, long offset) {
    long start = SYSTEM_CALL(SYS_mmap, 0, size, protection, flags, descriptor, offset);
    return start < 0 ? NULL : (char *)start;
}

/* The kernel reads the set before it refuses the request, so this tests an address and does nothing. */
static inline bool is_readable(uintptr_t address) {
    return address && SYSTEM_CALL(SYS_rt_sigprocmask, -1, address, NULL, sizeof address) == -EINVAL;
}

static inline bool is_same_file(const struct stat *one, const struct stat *other) {
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static inline uint64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static inline bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Reads digits, and moves past them. New C libraries give strtoul a name that old ones lack. */
static inline uint64_t take_number(const char **text, unsigned base) {
    for (uint64_t number = 0;; ++*text) {
        char symbol = **text;
        unsigned digit = symbol >= 'a' ? symbol - 'a' + 10 : symbol <= '9' ? symbol - '0' : base;
        if (digit >= base) return number;
        number = number * base + digit;
    }
}

/* The value of a variable among some, or NULL. Unlike getenv, it never tells what we lend. */
static inline char *variable_in(char *const *variables, const char *name) {
    size_t length = strlen(name);
    for (; variables && *variables; variables++)
        if (strncmp(*variables, name, length) == 0 && (*variables)[length] == '=')
            return *variables + length + 1;
    return NULL;
}
