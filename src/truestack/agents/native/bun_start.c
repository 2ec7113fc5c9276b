/* Makes a starting Bun write a jitdump.
 *
 * Bun reads JavaScriptCore's options straight from its first list of variables, between two calls of
 * getenv that the engine makes, and after it has made `process.env`. For that moment, the option takes
 * the place of one of our own variables.
 */
#include "preload.h"

#include "diverted_dump.h"
#include "versions.h"

#define VARIABLE "BUN_JSC_useJITDump"

enum { BLOCK_BYTES = 1 << 16, LONGEST_AGENT = 32 };

static char **lent_slot, *displaced;
static pid_t starting_thread;

/* It is in no symbol, but in the user agent among Bun's constants. These are read from the file, since
 * in memory they would add to its resident size. */
static Version version_of(const Module *bun) {
    const Elf64_Phdr *constants = bun->segments, *last = constants + bun->segment_count - 1;
    while (constants < last && constants->p_type != PT_LOAD) constants++;
    int file = SYSTEM_CALL(SYS_openat, AT_FDCWD, "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    char *block = calloc(BLOCK_BYTES + LONGEST_AGENT + 1, 1);
    const char *agent = NULL;
    for (size_t at = 0; block && !agent && at < constants->p_filesz; at += BLOCK_BYTES) {
        if (SYSTEM_CALL(SYS_pread64, file, block, BLOCK_BYTES + LONGEST_AGENT, at) <= 0) break;
        agent = memmem(block, BLOCK_BYTES + strlen("Bun/1."), "Bun/1.", strlen("Bun/1."));
    }
    Version version = agent ? parse_version(agent + strlen("Bun/")) : 0;
    free(block);
    if (file >= 0) SYSTEM_CALL(SYS_close, file);
    return version;
}

static void lend_option(const void *caller) {
    Module bun = main_module();
    /* Other programs embed JavaScriptCore, but without Node's API. */
    if (module_at(caller).segments != bun.segments || !symbol_in(&bun, "napi_create_function")) return;
    if (variable_in(environ, VARIABLE) || !arguments) return;
    char **slot = arguments + argument_count + 1;
    while (*slot && !starts_with(*slot, "TRUESTACK_MAX_SIZE=")) slot++;
    /* Bun exits on an option that it lacks. */
    if (!*slot || !has_trait(version_of(&bun), BUN_TAKES_SWITCH) || !divert_jitdump(&bun, NULL)) return;
    starting_thread = SYSTEM_CALL(SYS_gettid);
    displaced = *slot, *slot = VARIABLE "=1", lent_slot = slot;
}

void prepare_bun(const char *name, const void *caller) {
    if (!lent_slot) {
        if (strcmp(name, "JSC_SIGNAL_FOR_GC") == 0) lend_option(caller);
    } else if (!starts_with(name, "JSC_") && !starts_with(name, "WTF_") &&
               starting_thread == SYSTEM_CALL(SYS_gettid)) {
        *lent_slot = displaced, lent_slot = NULL;
    }
}
