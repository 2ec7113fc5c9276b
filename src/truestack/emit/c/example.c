/* A whole JIT that uses truestack_jit.h, for x86-64 and AArch64.
 *
 *     cc -O2 example.c -o example && truestack record -- ./example [SECONDS] [--no-unwinding]
 *
 * Each line of the program defines a function, as words that change one number. A word is an
 * operation or an earlier function, and brackets repeat what is between them. The code counts in
 * the frame pointer's register, so only its CFI leads to its callers.
 */

#define TRUESTACK_JIT_IMPLEMENTATION
#include "truestack_jit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

static const char program[] = "mix: triple swap triple inc triple swap triple\n"
                              "round: [ mix swap triple inc ]\n"
                              "work: [ round inc ]\n";

enum { MIX, ROUND, WORK, FUNCTIONS, REPEATS = 100, MEMORY_SIZE = 1 << 16, MOST_ROWS = 256 };

static struct {
    char name[16];
    const char *line;
    const tsj_function *described;
    unsigned char *entry;
} functions[FUNCTIONS];

static tsj_dump *dump;

/* The function that is being compiled. Positions must last until its tsj_load. */
static unsigned char *code;
static size_t size, row_count;
static tsj_cfi *cfi;
static tsj_row rows[MOST_ROWS];

/* ---- The assembler. Each instruction that touches the stack is reported as it is appended. ---- */

static tsj_cfi *append(const void *bytes, size_t count) {
    memcpy(code + size, bytes, count);
    size += count;
    return tsj_cfi_at(cfi, size);
}

static tsj_cfi *word(uint32_t value) { return append(&value, 4); }

#if defined(__x86_64__) /* The number is in rdi. */
#define BYTES(text) append(text, sizeof text - 1)

static void prologue(void) { tsj_cfi_adjust_stack(BYTES("\x48\x83\xec\x08"), 8); /* sub rsp, 8 */ }
static void inc(void) { BYTES("\x48\xff\xc7"); /* inc rdi */ }
static void triple(void) { BYTES("\x48\x8d\x3c\x7f"); /* lea rdi, [rdi + 2 * rdi] */ }
static void swap(void) { BYTES("\x48\x0f\xcf"); /* bswap rdi */ }
static void displacement(const unsigned char *to) { word((uint32_t)(to - (code + size + 4))); }
static void call(const unsigned char *to) { BYTES("\xe8"), displacement(to); }

static void begin_loop(void) {
    tsj_cfi_push(BYTES("\x55"), TSJ_RBP); /* push rbp */
    BYTES("\xbd"), word(REPEATS);         /* mov ebp, REPEATS */
}

static void end_loop(const unsigned char *start) {
    BYTES("\xff\xcd\x0f\x85"), displacement(start); /* dec ebp; jnz start */
    tsj_cfi_pop(BYTES("\x5d"), TSJ_RBP);            /* pop rbp */
}

static void epilogue(void) {
    tsj_cfi_adjust_stack(BYTES("\x48\x83\xc4\x08"), -8); /* add rsp, 8 */
    tsj_cfi_ret(BYTES("\x48\x89\xf8\xc3"));              /* mov rax, rdi; ret */
}
#else /* The number is in x0. */
static void prologue(void) { tsj_cfi_push_pair(word(0xa9bf7bfd), TSJ_FP, TSJ_LR); /* stp */ }
static void inc(void) { word(0x91000400); /* add x0, x0, #1 */ }
static void triple(void) { word(0x8b000400); /* add x0, x0, x0, lsl #1 */ }
static void swap(void) { word(0xdac00c00); /* rev x0, x0 */ }
static uint32_t displacement(const unsigned char *to) { return (uint32_t)((to - (code + size)) / 4); }
static void call(const unsigned char *to) { word(0x94000000 | (displacement(to) & 0x3ffffff)); }

static void begin_loop(void) {
    tsj_cfi_push(word(0xf81f0ffd), TSJ_FP); /* str x29, [sp, #-16]! */
    word(0xd280001d | REPEATS << 5);        /* mov x29, #REPEATS */
}

static void end_loop(const unsigned char *start) {
    word(0xf10007bd);                                        /* subs x29, x29, #1 */
    word(0x54000001 | (displacement(start) & 0x7ffff) << 5); /* b.ne start */
    tsj_cfi_pop(word(0xf84107fd), TSJ_FP);                   /* ldr x29, [sp], #16 */
}

static void epilogue(void) {
    tsj_cfi_pop_pair(word(0xa8c17bfd), TSJ_FP, TSJ_LR); /* ldp */
    tsj_cfi_ret(word(0xd65f03c0));
}
#endif

/* ---- The compiler ---- */

/* What is appended next comes from this place in a function's line. */
static const tsj_position *mark(int function, const char *at, const tsj_position *inlined_at) {
    tsj_row row = {size, {functions[function].described, (uint32_t)function + 1,
                          (uint32_t)(at - functions[function].line) + 1, inlined_at}};
    rows[row_count] = row;
    return &rows[row_count++].position;
}

static int is_word(const char *at, const char *wanted) {
    return strcspn(at, " \n") == strlen(wanted) && !strncmp(at, wanted, strlen(wanted));
}

/* Where `mix` was inlined, on the assumption that nobody watches its calls. */
static tsj_position assumption;

static void compile_words(int function, int optimizes, const tsj_position *inlined_at) {
    const unsigned char *loop = NULL;
    for (const char *at = strchr(functions[function].line, ' '); *at++ == ' '; at += strcspn(at, " \n")) {
        const tsj_position *here = mark(function, at, inlined_at);
        if (is_word(at, "inc")) inc();
        else if (is_word(at, "triple")) triple();
        else if (is_word(at, "swap")) swap();
        else if (is_word(at, "[")) begin_loop(), loop = code + size;
        else if (is_word(at, "]")) end_loop(loop);
        else if (is_word(at, "mix") && optimizes) assumption = *here, compile_words(MIX, 1, here);
        else call(functions[is_word(at, "mix") ? MIX : ROUND].entry);
    }
}

static void compile(int function, int optimizes) {
    size = row_count = 0;
    cfi = dump ? tsj_cfi_new() : NULL;
    mark(function, functions[function].line, NULL);
    prologue();
    compile_words(function, optimizes, NULL);
    mark(function, functions[function].line, NULL);
    epilogue();
    __builtin___clear_cache((char *)code, (char *)code + size);

    tsj_code described = {functions[function].described, size, cfi, rows, row_count,
                          optimizes ? "optimized" : "baseline", 0, NULL};
    tsj_load(dump, &described, code);
    functions[function].entry = code;
    /* The object's size includes the gap that stock perf needs before the next function. */
    code += (tsj_object_size(&described) + 15) / 16 * 16;
    tsj_cfi_delete(cfi);
}

/* ---- The runtime ---- */

static void run_until(double cpu_seconds) {
    uint64_t (*work)(uint64_t), number = 1;
    memcpy(&work, &functions[WORK].entry, sizeof work);
    do {
        for (int i = 0; i < 20; i++) number = work(number);
    } while ((double)clock() < cpu_seconds * CLOCKS_PER_SEC);
}

int main(int count, char **arguments) {
    double seconds = count > 1 ? atof(arguments[1]) : 2;
    int no_unwinding = count > 2 && !strcmp(arguments[2], "--no-unwinding");
    void *memory = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return perror("mmap"), 1;
    code = (unsigned char *)memory;

    /* If this fails, `dump` is null and the program runs all the same. */
    dump = tsj_open(NULL, no_unwinding ? TSJ_NO_UNWINDING : 0);
    const tsj_script *script = tsj_define_script(dump, "example.words", program);
    const char *line = program;
    for (int i = 0; i < FUNCTIONS; i++, line = strchr(line, '\n') + 1) {
        memcpy(functions[i].name, line, strcspn(line, ":"));
        functions[i].line = line;
        functions[i].described =
            tsj_define_function(dump, functions[i].name, script, (uint32_t)i + 1, 1, NULL, 0);
        compile(i, 1);
    }
    run_until(seconds / 2);

    /* Half way, the assumption fails, and all is compiled again without inlining. */
    tsj_deopt(dump, functions[ROUND].entry, &assumption, "the callee is watched", "lazy", NULL);
    for (int i = 0; i < FUNCTIONS; i++) {
        tsj_unload(dump, functions[i].entry);
        compile(i, 0);
    }
    run_until(seconds);
    tsj_close(dump);
    return 0;
}
