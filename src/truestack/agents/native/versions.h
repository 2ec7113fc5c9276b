/* What the agents do on which versions of each runtime. */
#pragma once
#include "system.h"

typedef enum {
    V8_LOGS,
    /* Its heap may be read, and our flags are known to leave the hash of its flags as it was. */
    V8_IS_TESTED,
    V8_SNAPSHOT_HIDES_BYTECODE,
    V8_HIDES_MAGLEV_INLINING,
    V8_HIDES_WASM_INLINING,
    NODE_TAKES_HOOKS,
    PYTHON_TAKES_START_UP_HOOK,
    PYTHON_TAKES_TRAMPOLINES,
    PYTHON_TAKES_TRAMPOLINES_WITHOUT_GIL,
    PYTHON_HAS_LITTLE_C_RECURSION,
    PYTHON_MAY_HAVE_JIT,
    JVM_TAKES_AGENT,
    JVM_METHOD_IDS_ARE_POINTERS,

    /* It is told to write a jitdump, and diverted_dump.c stands in its calls. */
    BUN_TAKES_SWITCH,
    DOTNET_TAKES_SWITCH,
    JULIA_TAKES_SWITCH,
} Trait;

/* Three numbers of up to three digits each. */
typedef uint32_t Version;
#define VERSION(major, minor, patch) ((major) * 1000000u + (minor) * 1000u + (patch))

/* Reads up to three numbers, as in "13.6.233.17-node", "21+35" or "8.0_402". */
Version parse_version(const char *text);
bool has_trait(Version version, Trait trait);
