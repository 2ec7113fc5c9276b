/* Puts a side file in the place of the jitdump that wasmtime writes at our request. It would leave its
 * own in the program's folder, and report a failed write on stdout.
 */
#include "modules.h"
#include "settings.h"
#include "side_file.h"

static SideFile jitdump;
static char name[32];
static bool is_claimed;

static int (*real_open)(const char *, int, ...);
static ssize_t (*real_write)(int, const void *, size_t);

static int open_file(const char *path, int flags, mode_t mode) {
    if (!is_claimed || !(flags & O_CREAT) || !starts_with(path, "./") || strcmp(path + 2, name) != 0)
        return real_open(path, flags, mode);
    is_claimed = false;
    return jitdump.descriptor;
}

static ssize_t write_file(int descriptor, const void *bytes, size_t size) {
    if (!jitdump.creator || descriptor != jitdump.descriptor) return real_write(descriptor, bytes, size);
    append_to_side_file(&jitdump, &(struct iovec){(void *)bytes, size}, 1);
    return size;
}

/* python_wasmtime.py asks this before it switches the jitdump on. wasmtime opens one in a process. */
EXPORTED int truestack_claim_jitdump(void) {
    if (jitdump.creator) return !is_claimed || is_held(&jitdump);
    Module wasmtime = module_at(find_symbol("wasmtime_config_profiler_set"));
    real_open = next_symbol("open"), real_write = next_symbol("write");
    snprintf(name, sizeof name, "jit-%d.dump", (int)SYSTEM_CALL(SYS_getpid));
    Redirection writing = {"write", write_file};
    Redirection opening[] = {{"open", open_file}, {"open64", open_file}};
    return is_claimed = *settings.folder && redirect_imports(&wasmtime, &writing, 1) &&
                        redirect_imports(&wasmtime, opening, COUNT(opening)) &&
                        create_side_file(&jitdump, name);
}
