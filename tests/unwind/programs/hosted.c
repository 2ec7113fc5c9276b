/* What an unwinder meets in a real program: the PLT, the lazy binder, the vDSO, callbacks from libc,
 * signal handlers, alloca, an overaligned frame and deep recursion. */
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define APART __attribute__((noinline, noclone))

static volatile long sink;

APART static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

APART static void sorts(void) {
    int numbers[] = {3, 1, 2};
    qsort(numbers, 3, sizeof *numbers, compare);
    sink += numbers[0];
}

APART static void allocates(int size) {
    char *bytes = alloca(size);
    char aligned[128] __attribute__((aligned(64)));
    memset(bytes, 1, size);
    memset(aligned, size, sizeof aligned);
    __asm__ volatile("" : : "r"(bytes), "r"(aligned) : "memory");
    sorts();
    sink += bytes[1] + aligned[2];
}

APART static void handles(int number) {
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC, &tick); /* reading the clock would retry forever when stepped */
    allocates(100 + number);
    sink += tick.tv_nsec;
}

APART void begins(void) { sink++; }

APART static long recurses(int depth) {
    if (depth == 0) {
        begins();
        return raise(SIGUSR1);
    }
    long below = recurses(depth - 1);
    sink += below;
    return below + depth;
}

int main(int argc, char **argv) {
    signal(SIGUSR1, handles);
    return recurses(atoi(argv[argc - 1])) < 0;
}
