/* Uses the header while the process is in trouble. Its argument names the trouble. */

#include <stdlib.h>

/* Allocations in the header fail on request. */
static long allocations_left = -1;
#define FAILS() (allocations_left >= 0 && allocations_left-- == 0)
#define malloc(size) (FAILS() ? NULL : malloc(size))
#define calloc(count, size) (FAILS() ? NULL : calloc(count, size))
#define realloc(data, size) (FAILS() ? NULL : realloc(data, size))

#define TRUESTACK_JIT_IMPLEMENTATION
#include "truestack_jit.h"

#include <assert.h>
#include <signal.h>
#include <sys/wait.h>

static tsj_dump *dump;
static const char instructions[16] = "instructions";

static const void *place(uintptr_t number) { return (const void *)(0x10000 + 256 * number); }

static const char *load(const char *name, uintptr_t number) {
    errno = EDOM;
    const tsj_script *script = tsj_define_script(dump, "script", "text");
    const tsj_function *function = tsj_define_function(dump, name, script, 1, 1, NULL, 0);
    tsj_position call = {function, 2, 3, NULL};
    tsj_row row = {0, {function, 4, 5, &call}};
    tsj_cfi *cfi = tsj_cfi_new();
    tsj_cfi_remember_state(cfi);
    tsj_cfi_push(tsj_cfi_at(cfi, 4), TSJ_FP);
    tsj_cfi_restore_state(tsj_cfi_at(cfi, 8));
    tsj_code code = {function, sizeof instructions, cfi, &row, 1, "tier", 0, instructions};
    const char *error = tsj_load(dump, &code, place(number));
    tsj_cfi_delete(cfi);
    assert(errno == EDOM);
    return error;
}

static void limit(int resource, rlim_t most) {
    struct rlimit limits;
    getrlimit(resource, &limits);
    limits.rlim_cur = most;
    assert(!setrlimit(resource, &limits));
}

static void close_all(void) {
    for (int descriptor = 3; descriptor < 1024; descriptor++) close(descriptor);
}

static void in_a_child(void (*work)(void)) {
    int status;
    pid_t child = fork();
    if (!child) alarm(60), work(), _exit(0);
    assert(waitpid(child, &status, 0) == child && status == 0);
}

static void nothing(void) {}

static void compile_and_move(void) {
    assert(!load("child", 1));
    assert(!tsj_move(dump, place(0), place(2), instructions));
}

static void *load_many(void *first) {
    for (uintptr_t i = 0; i < 200; i++) assert(!load("threaded", (uintptr_t)first + i));
    return NULL;
}

static void threads(void) {
    pthread_t all[4];
    for (uintptr_t i = 0; i < 4; i++) pthread_create(&all[i], NULL, load_many, (void *)(1000 * i + 1000));
    for (int i = 0; i < 5; i++) in_a_child(nothing), in_a_child(compile_and_move);
    for (int i = 0; i < 4; i++) pthread_join(all[i], NULL);
}

static void reused_descriptors(void) {
    close_all();
    int theirs = open("theirs", O_CREAT | O_WRONLY, 0666);
    for (int descriptor = 1008; descriptor < 1016; descriptor++) dup2(theirs, descriptor);
    assert(!load("second", 1));
    tsj_close(dump);
    for (int descriptor = 1008; descriptor < 1016; descriptor++) assert(!close(descriptor));
}

static void no_descriptors(void) {
    close_all();
    limit(RLIMIT_NOFILE, 3);
    assert(load("lost", 1));
    limit(RLIMIT_NOFILE, 1024);
    assert(!load("second", 2));
}

static void size_limit(void) {
    limit(RLIMIT_FSIZE, 1000);
    for (uintptr_t i = 1; i < 20; i++) load("later", i);
    assert(tsj_unload(dump, place(1)) && tsj_warn(dump, "too late"));
    tsj_close(dump);
}

static void out_of_reach(void) {
    assert(!rename("dumps", "elsewhere"));
    close_all();
    assert(!load("second", 1));
    char name[64];
    snprintf(name, sizeof name, "/memfd:jit-%d.dump (deleted)", (int)getpid());
    assert(tsj_is_mapped(name));
    assert(!rename("elsewhere", "dumps"));
}

/* Prints what the positions file holds. */
static void in_memory(void) {
    char text[1024] = "", name[64];
    dump = tsj_open("missing", TSJ_IN_MEMORY);
    assert(!load("unseen", 0));
    snprintf(name, sizeof name, "/memfd:jit-%d.dump (deleted)", (int)getpid());
    assert(tsj_is_mapped(name));
    assert(pread(dump->files[TSJ_POSITIONS_FILE].descriptor, text, sizeof text - 1, 0) > 0);
    puts(text);
}

/* Each of a load's allocations fails in turn. */
static void no_memory(void) {
    char name[32];
    for (long turn = 0; allocations_left < 0; turn++) {
        snprintf(name, sizeof name, "turn %ld", turn);
        allocations_left = turn;
        if (!load(name, 1 + (uintptr_t)turn)) puts(name);
    }
    allocations_left = -1;
    tsj_close(dump);
}

static void misuse(void) {
    assert(load("overlapping", 0) && tsj_load(dump, NULL, NULL) && tsj_warn(dump, NULL));
    assert(tsj_deopt(dump, place(0), NULL, "why", NULL, NULL) && !tsj_define_script(dump, NULL, NULL));
    assert(tsj_open(NULL, 0) == dump && !tsj_open(NULL, TSJ_QUIET) && errno == EBUSY);
    tsj_close(dump);
    assert(!load("not \xff\xc0\x80 UTF-8 \xed\xa0\x80 \xe2\x82", 1));
}

static void off(void) {
    assert(!dump && !tsj_move(dump, place(0), place(1), NULL) && !tsj_unload(dump, place(0)));
    assert(!tsj_deopt(dump, place(0), NULL, NULL, NULL, NULL) && !tsj_warn(dump, "text"));
    tsj_cfi_ret(tsj_cfi_at(NULL, 4));
    tsj_close(dump);
}

int main(int count, char **arguments) {
    const char *trouble = arguments[count - 1];
    limit(RLIMIT_NOFILE, 1024);
    dump = tsj_open(NULL, 0);
    assert(!load(trouble, 0));
    assert(dup(0) == 3);
    if (!strcmp(trouble, "threads")) threads();
    if (!strcmp(trouble, "reused-descriptors")) reused_descriptors();
    if (!strcmp(trouble, "no-descriptors")) no_descriptors();
    if (!strcmp(trouble, "size-limit")) size_limit();
    if (!strcmp(trouble, "out-of-reach")) out_of_reach();
    if (!strcmp(trouble, "in-memory")) in_memory();
    if (!strcmp(trouble, "no-memory")) no_memory();
    if (!strcmp(trouble, "misuse")) misuse();
    if (!strcmp(trouble, "off")) off();
    if (!strcmp(trouble, "exec")) close(3), execl(arguments[0], arguments[0], "killed", (char *)NULL);
    if (!strcmp(trouble, "killed")) raise(SIGKILL);
    return 0;
}
