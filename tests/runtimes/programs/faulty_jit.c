/* A JIT whose files go wrong on request. Usage: faulty_jit STEP...
 *
 * dump, map         write this file from now on
 * first, second     compile a function of that name at one address, and run it
 * blank             leave the instructions out of the dump
 * limit             let no file grow further
 * tear              write only the start of the dump's next record, and no more
 * blocks            run a function that the map lists block by block
 * junk-fp           run unlisted code that keeps an address far above the stack in rbp
 * remap             copy our own text onto anonymous memory, and run it there
 * remap-all         the same for all of it, as one huge page
 * wait              print a line, and run the latest code until the input ends
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

typedef void Jitted(long);

/* push rbp; mov rbp, rsp; again: dec rdi; jnz again; pop rbp; ret */
static const char SPIN[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
/* push rbp; mov rbp, rsp; push rdi | again: dec rdi | jnz again | jmp next | next: leave; ret */
static const char BLOCKS[] = "\x55\x48\x89\xe5\x57\x48\xff\xcf\x75\xfb\xeb\x00\xc9\xc3";
static const int BLOCK_SIZES[] = {5, 3, 2, 2, 2};
/* push rbp; lea rbp, [rsp + 1 MiB]; again: dec rdi; jnz again; pop rbp; ret */
static const char JUNK_FP[] = "\x55\x48\x8d\xac\x24\x00\x00\x10\x00\x48\xff\xcf\x75\xfb\x5d\xc3";

static int dump = -1, map = -1, is_blank, tears;
static uint64_t loads;
static char *memory, *last_run;

static uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static int create(const char *folder, const char *prefix, const char *suffix) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-%d.%s", folder, prefix, getpid(), suffix);
    return open(path, O_CREAT | O_TRUNC | O_RDWR, 0644);
}

static void open_dump(void) {
    uint32_t header[10] = {0x4A695444, 1, 40, 62, 0, getpid()};
    dump = create(getenv("JITDUMPDIR") ?: ".", "jit", "dump");
    (void)!write(dump, header, sizeof header);
    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0);
}

static void announce(const char *name, char *place, size_t size) {
    struct {
        uint32_t id, length;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t vma, address, size, index;
        char rest[128];
    } load = {0, 56 + strlen(name) + 1 + size, now(CLOCK_MONOTONIC), getpid(), getpid(),
              (uintptr_t)place, (uintptr_t)place, size, ++loads, ""};
    strcpy(load.rest, name);
    if (!is_blank) memcpy(load.rest + strlen(name) + 1, place, size);
    if (dump >= 0) (void)!write(dump, &load, tears ? 30 : load.length);
    if (tears) dump = -1;
    if (map >= 0) dprintf(map, "%lx %zx %s\n", (uintptr_t)place, size, name);
}

static char *place(const char *code, size_t size, int offset) {
    return memcpy(memory + offset, code, size);
}

void run(char *code) {
    uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + 200000000;
    last_run = code;
    /* Calls are long, since a sample on the way into or out of basic blocks is not whole. */
    while (now(CLOCK_THREAD_CPUTIME_ID) < end) ((Jitted *)code)(10000000);
}

/* The name of each says which JIT function it runs. */
void run_first(char *code) { run(code); }
void run_second(char *code) { run(code); }
void run_blocks(char *code) { run(code); }

static char *compile(const char *name) {
    announce(name, place(SPIN, sizeof SPIN - 1, 0), sizeof SPIN - 1);
    return memory;
}

static void blocks(void) {
    char *code = place(BLOCKS, sizeof BLOCKS - 1, 256), *block = code;
    for (int index = 0; index < 5; block += BLOCK_SIZES[index++])
        announce("blocks", block, BLOCK_SIZES[index]);
    run_blocks(code);
}

__attribute__((aligned(4096))) void in_own_page(long count) {
    for (volatile long left = count; left; left--) {}
}

__attribute__((aligned(4096))) static void remap(void) {
    char page[4096];
    memcpy(page, in_own_page, sizeof page);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    mmap(in_own_page, sizeof page, PROT_READ | PROT_WRITE, flags, -1, 0);
    memcpy(in_own_page, page, sizeof page);
    mprotect(in_own_page, sizeof page, PROT_READ | PROT_EXEC);
    run((char *)in_own_page);
}

static void remap_all(void) {
    extern char etext;
    enum { HUGE_PAGE = 2 << 20 };
    char *text = (char *)((uintptr_t)in_own_page / HUGE_PAGE * HUGE_PAGE);
    char *copy = mmap(NULL, HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, text, &etext - text);
    mprotect(copy, HUGE_PAGE, PROT_READ | PROT_EXEC);
    mremap(copy, HUGE_PAGE, HUGE_PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, text);
    run((char *)in_own_page);
}

static void limit(void) {
    struct rlimit most;
    most.rlim_cur = most.rlim_max = lseek(dump >= 0 ? dump : map, 0, SEEK_CUR);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &most);
}

static void wait_for_the_end(void) {
    struct pollfd input = {0, POLLIN, 0};
    puts("waiting"), fflush(stdout);
    while (!poll(&input, 1, 0)) ((Jitted *)last_run)(1000000);
}

int main(int argc, char **argv) {
    int access = PROT_READ | PROT_WRITE | PROT_EXEC;
    memory = mmap(NULL, 4096, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    printf("%d\n", getpid()), fflush(stdout);
    for (char **step = argv + 1; *step; step++) {
        if (!strcmp(*step, "dump")) open_dump();
        if (!strcmp(*step, "map")) map = create("/tmp", "perf", "map");
        if (!strcmp(*step, "first")) run_first(compile("first"));
        if (!strcmp(*step, "second")) run_second(compile("second"));
        if (!strcmp(*step, "blank")) is_blank = 1;
        if (!strcmp(*step, "limit")) limit();
        if (!strcmp(*step, "tear")) tears = 1;
        if (!strcmp(*step, "blocks")) blocks();
        if (!strcmp(*step, "junk-fp")) run(place(JUNK_FP, sizeof JUNK_FP - 1, 512));
        if (!strcmp(*step, "remap")) remap();
        if (!strcmp(*step, "remap-all")) remap_all();
        if (!strcmp(*step, "wait")) wait_for_the_end();
    }
}
