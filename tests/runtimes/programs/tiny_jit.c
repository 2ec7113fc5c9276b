/* A JIT that knows nothing of truestack. Usage: tiny_jit dump|map SCENE...
 *
 * Its functions keep no frame pointer, and call back into C. Its jitdump is buffered and has CFI.
 */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef void Jitted(void (*)(void));

/* sub rsp, 40; xor eax, eax; again: inc eax; cmp eax, 20000; jne again; call rdi; add rsp, 40; ret */
static const uint8_t CODE[] = {0x48, 0x83, 0xec, 40, 0x31, 0xc0, 0xff, 0xc0, 0x3d, 0x20, 0x4e,
                               0,    0,    0x75, 0xf7, 0xff, 0xd7, 0x48, 0x83, 0xc4, 40,   0xc3};
enum { PADDED = 24, CIE = 24, FDE = 24, FRAMES = CIE + FDE + 4, HEADER = 20 };

static FILE *out;
static int writes_dump;
static uint64_t loads;

static uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void put32(uint32_t value) { fwrite(&value, 4, 1, out); }
static void put64(uint64_t value) { fwrite(&value, 8, 1, out); }
static void put_prefix(int id, int size) { put32(id), put32(16 + size), put64(now(CLOCK_MONOTONIC)); }

static void open_file(void) {
    char path[4096];
    const char *folder = getenv("JITDUMPDIR");
    if (getenv("DUMP_PATH")) snprintf(path, sizeof path, "%s", getenv("DUMP_PATH"));
    else if (writes_dump) snprintf(path, sizeof path, "%s/jit-%d.dump", folder ? folder : ".", getpid());
    else snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    out = fopen(path, "w+");
    if (!writes_dump) return;
    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(out), 0);
    put32(0x4A695444), put32(1), put32(40), put32(62), put32(0), put32(getpid());
    put64(now(CLOCK_MONOTONIC)), put64(0);
}

static void put_unwinding(void) {
    put_prefix(4, 24 + FRAMES + HEADER);
    put64(FRAMES + HEADER), put64(HEADER), put64(FRAMES + HEADER);
    put32(CIE - 4), put32(0);
    fwrite("\1zR\0\1\x78\x10\1\x1b\x0c\7\x08\x90\1\0\0", 16, 1, out);
    put32(FDE - 4), put32(CIE + 4), put32(-(PADDED + CIE + 8)), put32(sizeof CODE);
    fwrite("\0\x44\x0e\x30\x51\x0e\x08\0", 8, 1, out);
    put32(0);
    fwrite("\1\x1b\3\x3b", 4, 1, out);
    put32(-(FRAMES + 4)), put32(1), put32(-(PADDED + FRAMES)), put32(CIE - FRAMES);
}

static Jitted *compile(const char *name, uint8_t *place) {
    memcpy(place, CODE, sizeof CODE);
    if (writes_dump) {
        put_unwinding();
        put_prefix(0, 40 + strlen(name) + 1 + sizeof CODE);
        put32(getpid()), put32(gettid()), put64((uintptr_t)place), put64((uintptr_t)place);
        put64(sizeof CODE), put64(loads++);
        fwrite(name, strlen(name) + 1, 1, out), fwrite(CODE, sizeof CODE, 1, out);
    } else {
        fprintf(out, "%lx %zx %s\n", (uintptr_t)place, sizeof CODE, name);
        fflush(out);
    }
    return (Jitted *)place;
}

void helper(void) {
    for (volatile int count = 0; count < 4000; count++) {}
}

/* The clock is a system call, which on a busy machine may draw the ptrace sampler's stops. */
static int calls_per_look = 200;

void run(Jitted *code) {
    uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + 300000000;
    while (now(CLOCK_THREAD_CPUTIME_ID) < end)
        for (int call = 0; call < calls_per_look; call++) code(helper);
}

/* The name of each says which JIT function it runs. */
void run_first(Jitted *code) { run(code); }
void run_second(Jitted *code) { run(code); }
void run_inherited(Jitted *code) { run(code); }
void run_childs_own(Jitted *code) { run(code); }
void run_parents_own(Jitted *code) { run(code); }

/* Whether the recorder, which is the parent, has read our file to its end. */
static int is_all_read(void) {
    char path[64];
    struct stat ours, theirs;
    fstat(fileno(out), &ours);
    for (int descriptor = 0; descriptor < 1024; descriptor++) {
        sprintf(path, "/proc/%d/fd/%d", getppid(), descriptor);
        if (stat(path, &theirs) || theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino)
            continue;
        long position = 0;
        sprintf(path, "/proc/%d/fdinfo/%d", getppid(), descriptor);
        FILE *info = fopen(path, "r");
        if (info) fscanf(info, "pos: %ld", &position), fclose(info);
        return position == ours.st_size;
    }
    return 0;
}

/* Ends within one run of a read. */
void until_read(uint8_t *memory) {
    compile("awaited", memory + 1024);
    do run_first((Jitted *)memory);
    while (!is_all_read());
}

void forking(uint8_t *memory) {
    Jitted *inherited = compile("inherited", memory + 1024);
    if (fork() == 0) {
        open_file();
        run_inherited(inherited);
        run_childs_own(compile("childs_own", memory + 2048));
        fflush(out);
        _exit(0);
    }
    wait(NULL);
    run_parents_own(compile("parents_own", memory + 2048));
}

int main(int argc, char **argv) {
    int access = PROT_READ | PROT_WRITE | PROT_EXEC;
    uint8_t *memory = mmap(NULL, 4096, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    writes_dump = strcmp(argv[1], "dump") == 0;
    open_file();
    printf("%d\n", getpid());
    for (char **scene = argv + 2; *scene; scene++) {
        if (strcmp(*scene, "clock-watching") == 0) calls_per_look = 1;
        if (strcmp(*scene, "first") == 0) run_first(compile("first", memory));
        if (strcmp(*scene, "again") == 0) run_first((Jitted *)memory);
        if (strcmp(*scene, "until-read") == 0) until_read(memory);
        if (strcmp(*scene, "second") == 0) run_second(compile("second", memory));
        if (strcmp(*scene, "forking") == 0) forking(memory);
    }
}
