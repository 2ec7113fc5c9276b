/* Makes a starting .NET write a jitdump.
 *
 * Its runtime reads settings from a copy that it takes of `environ`, so that one library is shown a
 * longer list. Managed code and its children get that copy too, so our entry is struck out of it
 * once the runtime has acted on it.
 */
#include "preload.h"

#include "diverted_dump.h"
#include "versions.h"

#define SHARED_RUNTIMES "/Microsoft.NETCore.App/"

/* The dump alone. Unlike the perf map, it also names precompiled methods. */
static char lent_entry[] = "DOTNET_PerfMapEnabled=2";
static char **lent_environ, *runtimes_entry;
static char *(*real_strdup)(const char *);

static char *divert_strdup(const char *text) {
    return text == lent_entry ? runtimes_entry = real_strdup(text) : real_strdup(text);
}

/* .NET passes over an entry that has no name. */
static void strike_out_entry(void) {
    if (runtimes_entry) strcpy(runtimes_entry, "=");
    runtimes_entry = NULL;
}

static Version version_of(const Module *runtime) {
    const char *folder = strstr(runtime->path, SHARED_RUNTIMES);
    if (folder) return parse_version(folder + strlen(SHARED_RUNTIMES));
    /* A self-contained program shows only that it is no older than this export. */
    return symbol_in(runtime, "DotNetRuntimeContractDescriptor") ? VERSION(9, 0, 0) : 0;
}

void prepare_dotnet(const char *name, const void *caller) {
    static bool was_tried;
    if (was_tried || !starts_with(name, "DOTNET_")) return;
    Module runtime = module_at(caller);
    if (!runtime.segments || !strstr(runtime.path, "/libcoreclr.so")) return;
    was_tried = true;
    if (variable_in(environ, "DOTNET_PerfMapEnabled") || variable_in(environ, "COMPlus_PerfMapEnabled"))
        return;
    if (!has_trait(version_of(&runtime), DOTNET_TAKES_SWITCH)) return;
    size_t count = 0;
    while (environ && environ[count]) count++;
    if (!(lent_environ = calloc(count + 2, sizeof *environ))) return;
    memcpy(lent_environ, environ, count * sizeof *environ);
    lent_environ[count] = lent_entry;
    if ((real_strdup = find_symbol("strdup")) &&
        redirect_imports(&runtime, &(Redirection){"strdup", divert_strdup}, 1) &&
        divert_jitdump(&runtime, strike_out_entry))
        redirect_imports(&runtime, &(Redirection){"environ", &lent_environ}, 1);
}
