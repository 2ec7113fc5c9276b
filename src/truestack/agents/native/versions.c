/* The one table of supported versions. A row that lets an agent read a runtime's memory, or stand in
 * its calls, holds only versions that the tests run.
 */
#include "versions.h"

#define SERIES(major, minor) VERSION(major, minor, 0), VERSION(major, minor, 999)
#define LATEST UINT32_MAX

static const struct {
    Trait trait;
    Version first, last;
} TRAITS[] = {
    {V8_LOGS, VERSION(8, 0, 0), LATEST},
    {V8_IS_TESTED, SERIES(11, 3)}, /* Node 20 */
    {V8_IS_TESTED, SERIES(12, 4)}, /* Node 22 */
    {V8_IS_TESTED, SERIES(13, 6)}, /* Node 24 */
    {V8_IS_TESTED, SERIES(14, 6)}, /* Node 26 */
    {V8_SNAPSHOT_HIDES_BYTECODE, VERSION(12, 0, 0), LATEST},
    {V8_HIDES_MAGLEV_INLINING, VERSION(12, 5, 0), VERSION(14, 5, 999)},
    {V8_HIDES_WASM_INLINING, VERSION(13, 0, 0), LATEST},
    {NODE_TAKES_HOOKS, VERSION(11, 3, 0), VERSION(14, 6, 999)},

    {PYTHON_TAKES_START_UP_HOOK, VERSION(3, 11, 0), VERSION(3, 15, 999)},
    {PYTHON_TAKES_TRAMPOLINES, VERSION(3, 12, 0), VERSION(3, 15, 999)},
    {PYTHON_TAKES_TRAMPOLINES_WITHOUT_GIL, SERIES(3, 14)},
    /* C_RECURSION_LIMIT in Include/cpython/pystate.h */
    {PYTHON_HAS_LITTLE_C_RECURSION, VERSION(3, 12, 0), VERSION(3, 12, 2)},
    {PYTHON_MAY_HAVE_JIT, VERSION(3, 13, 0), LATEST},

    /* Java 8 calls itself 1.8.0, and has -XX:+PreserveFramePointer from update 60 on. */
    {JVM_TAKES_AGENT, VERSION(8, 0, 60), LATEST},
    {JVM_METHOD_IDS_ARE_POINTERS, SERIES(11, 0)},
    {JVM_METHOD_IDS_ARE_POINTERS, SERIES(17, 0)},
    {JVM_METHOD_IDS_ARE_POINTERS, SERIES(21, 0)},
    {JVM_METHOD_IDS_ARE_POINTERS, SERIES(25, 0)},

    {BUN_TAKES_SWITCH, VERSION(1, 3, 11), VERSION(1, 5, 999)},
    {DOTNET_TAKES_SWITCH, VERSION(8, 0, 0), VERSION(10, 0, 999)},
    {JULIA_TAKES_SWITCH, VERSION(1, 10, 0), VERSION(1, 12, 999)},
};

Version parse_version(const char *text) {
    Version version = 0;
    for (int part = 0; part < 3; part++) {
        uint64_t number = take_number(&text, 10);
        version = version * 1000 + (number < 999 ? number : 999);
        if (*text == '.' || *text == '_') text++;
    }
    return version;
}

bool has_trait(Version version, Trait trait) {
    for (size_t row = 0; row < COUNT(TRAITS); row++)
        if (TRAITS[row].trait == trait && TRAITS[row].first <= version && version <= TRAITS[row].last)
            return true;
    return false;
}
