/* Lends a starting Julia the variables that make its LLVM write a jitdump, and list its objects for gdb.
 * Only those objects tell of inlining, so they are copied to a side file: a size, then the bytes.
 */
#include "preload.h"

#include "diverted_dump.h"
#include "settings.h"
#include "side_file.h"
#include "versions.h"

/* "JIT Compilation Interface", in gdb's manual. */
typedef struct Entry {
    const struct Entry *older, *newer;
    const char *object;
    uint64_t size;
} Entry;

static const struct {
    uint32_t version, action;
    const Entry *relevant, *newest;
} *list;

static SideFile objects;

/* LLVM lists an object before it dumps its functions, and writes under a lock. Julia frees none. */
static void copy_new_objects(void) {
    static const Entry *copied;
    const Entry *newest = objects.creator ? __atomic_load_n(&list->newest, __ATOMIC_ACQUIRE) : NULL;
    for (const Entry *entry = newest; entry && entry != copied; entry = entry->older) {
        struct iovec parts[] = {{(void *)&entry->size, sizeof entry->size},
                                {(void *)entry->object, entry->size}};
        append_to_side_file(&objects, parts, COUNT(parts));
    }
    copied = newest;
}

char *variable_for_julia(const char *name, const char *users_value, const void *caller) {
    bool is_for_gdb = strcmp(name, "ENABLE_GDBLISTENER") == 0;
    if (!is_for_gdb && strcmp(name, "ENABLE_JITPROFILING") != 0) return NULL;
    /* The program may ask too, through ENV. */
    Module asking = module_at(caller);
    if (!asking.segments || !strstr(asking.path, "/libjulia-codegen.")) return NULL;
    if (variable_in(environ, "ENABLE_JITPROFILING")) return NULL;
    const char *(*get_version)(void) = find_symbol("jl_ver_string");
    if (!get_version || !has_trait(parse_version(get_version()), JULIA_TAKES_SWITCH)) return NULL;
    /* Julia's own LLVM has "jl" in its name. A program that embeds Julia may have loaded another. */
    Module llvm = module_at(find_symbol("LLVMCreatePerfJITEventListener"));
    const char *file = llvm.segments ? strrchr(llvm.path, '/') : NULL;
    if (!file || !strstr(file, "jl")) return NULL;
    if (!is_for_gdb) return divert_jitdump(&llvm, copy_new_objects) ? "1" : NULL;
    /* The list takes memory that no cap bounds, so `run` goes without it. */
    if (!settings.is_being_recorded || list || !(list = symbol_in(&llvm, "__jit_debug_descriptor")))
        return NULL;
    return create_side_file(&objects, "gdb-objects") && !users_value ? "1" : NULL;
}
