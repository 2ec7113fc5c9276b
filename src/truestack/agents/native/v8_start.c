/* Decides which of V8's flags to set, and sets them before V8 starts.
 *
 * Node exports V8's API, so its command line and process.execArgv stay as they are. Deno does not, and
 * is lent the flags when it reads DENO_V8_FLAGS.
 */
#include "preload.h"

#include "node.h"
#include "notices.h"
#include "settings.h"
#include "v8.h"
#include "versions.h"

/* With these, users ask for the same files or traces themselves, and expect them in the usual place. */
#define OWN_LOG                                                                                 \
    "prof prof-cpp log logfile* log-all log-code* log-deopt log-feedback-vector log-ic log-maps* " \
    "log-source-* log-*-events ll-prof"
#define OWN_JITDUMP "perf-prof perf-prof-path* perf-prof-delete-file disallow-developer-only-*"
#define OTHER_TRACES "trace-opt* trace-osr trace-turbo* print-*code*"
#define OWN_TRACES OTHER_TRACES " trace-deopt* redirect-code-traces*"

/* What V8 changes along with a flag. */
#define WITH_LOG_CODE "log log_source_code log_source_position"
#define WITH_PERF_PROF                                                     \
    "perf_prof_unwinding_info compact_code_space developer_only_features " \
    "write_protect_code_memory wasm_write_protect_code_memory"
#define WITH_NO_WASM_INLINING "wasm_inlining_call_indirect"
#define WITH_NO_REGEXP_TIER_UP "regexp_assemble_from_bytecode"

typedef void SetFlags(int *count, char **words, bool removes_known);

static SetFlags *set_flags;
static char deno_flags[1024];
/* The variable that is being lent, and its value. */
static const char *lent_name;
static char *lent_value;

static void leave_out_of_hash(const char *names) {
    for (size_t length; *(names += strspn(names, " ")); names += length) {
        char name[64], patterns[5 * sizeof name];
        snprintf(name, sizeof name, "%.*s", (int)(length = strcspn(names, " ")), names);
        snprintf(patterns, sizeof patterns, "%s %s=* no%s no-%s", name, name, name, name);
        for (char *underscore; (underscore = strchr(patterns, '_'));) *underscore = '-';
        if (!user_gave(patterns)) leave_out_of_flag_hash(flag_named(name));
    }
}

/* `flag` must last, since V8 may keep pointers into it. The journal lists the flags that V8 took,
 * and those that it lacks. */
static bool offer_flag(const char *flag) {
    char name[64];
    const char *bare = flag + strlen(starts_with(flag, "--no-") ? "--no-" : "--");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(bare, "="), bare);
    for (char *dash; (dash = strchr(name, '-'));) *dash = '_';
    bool is_known = flag_named(name);
    if (set_flags) {
        int left = 2;
        set_flags(&left, (char *[]){"", (char *)flag, NULL}, true);
        is_known = left == 1;
    } else if (is_known) {
        size_t used = strlen(deno_flags);
        snprintf(deno_flags + used, sizeof deno_flags - used, "%s%s", used ? "," : "", flag);
    }
    if (is_known) leave_out_of_hash(name), note_in_journal("set", flag);
    return is_known;
}

static bool set_flag(const char *flag) {
    bool is_known = offer_flag(flag);
    if (!is_known) note_in_journal("lacks", flag);
    return is_known;
}

static void set_log_flags(const Module *v8, bool may_read_heap) {
    set_flag("--log-code");
    leave_out_of_hash(WITH_LOG_CODE);
    if (!user_gave(OWN_LOG)) {
        set_flag("--logfile=" V8_FOLDER "/v8.log");
        if (may_read_heap && learn_heap_layout(v8)) set_flag("--no-log-source-code");
    }
    /* Before V8 14 each logged deopt is also printed among the traces, which go to stdout. */
    bool hides_traces = !user_gave(OWN_TRACES) && set_flag("--redirect-code-traces") &&
                        set_flag("--redirect-code-traces-to=" V8_FOLDER "/traces");
    if (hides_traces || (user_gave("trace-deopt*") && !user_gave(OTHER_TRACES)))
        set_flag("--log-deopt");
}

static void set_common_flags(const Module *v8, bool may_read_heap) {
    set_log_flags(v8, may_read_heap);
    /* A regexp's first run is otherwise interpreted, and V8 names only compiled ones. But machine
     * code takes more of the heap. */
    bool has_limit = user_gave("max-old-space-size* max-heap-size*");
    if (settings.is_being_recorded && !has_limit && !user_gave("*regexp* jitless") &&
        set_flag("--no-regexp-tier-up"))
        leave_out_of_hash(WITH_NO_REGEXP_TIER_UP);
    if (!user_gave(OWN_JITDUMP) && create_v8_jitdump() && set_flag("--perf-prof")) {
        leave_out_of_hash(WITH_PERF_PROF);
        offer_flag("--perf-prof-path=" V8_FOLDER); /* an older V8 asks for ./jit-PID.dump */
    }
}

static bool decline(Notice why) {
    post_notice(why);
    return false;
}

static bool prepare(const Module *v8) {
    if (user_gave("v8-options help")) return false;
    if (user_gave("logfile=- logfile=+")) return decline(V8_PRINTS_ITS_LOG);
    return redirect_v8_files(v8) ? create_v8_journal() : decline(V8_UNKNOWN_BUILD);
}

static void lend(const char *name, const char *ours, const char *separator, const char *users) {
    /* Ours come first, so that the user's have the last word. */
    if (!users || !*users) users = separator = "";
    if (asprintf(&lent_value, "%s%s%s", ours, separator, users) >= 0) lent_name = name;
}

static bool can_be_prepared(const Module *v8, Version version) {
    bool is_packaged = is_single_executable();
    read_node_options(!is_packaged);
    if (!has_trait(version, V8_LOGS)) return decline(V8_UNKNOWN_BUILD);
    if (user_gave("type=*")) return decline(V8_IS_SANDBOXED); /* a child of Electron */
    bool keeps_hash = find_flag_table(v8) && has_trait(version, V8_IS_TESTED);
    if (!keeps_hash && (is_packaged || user_gave("snapshot-blob* build-snapshot*")))
        return decline(V8_FLAGS_ARE_FIXED);
    return prepare(v8);
}

void start_v8(void) {
    const char *(*get_version)(void) = find_symbol("_ZN2v82V810GetVersionEv");
    set_flags = get_version ? find_symbol("_ZN2v82V823SetFlagsFromCommandLineEPiPPcb") : NULL;
    if (!set_flags) return;
    Module v8 = module_at(set_flags);
    Version version = parse_version(get_version());
    if (!can_be_prepared(&v8, version)) return;

    bool is_node = strstr(get_version(), "-node.");
    bool is_tested_build = is_node && next_symbol("gnu_get_libc_version");
    set_common_flags(&v8, is_tested_build && has_trait(version, V8_IS_TESTED));
    if (is_node) prepare_node_hooks(version);
    if (settings.is_precise && has_trait(version, V8_HIDES_MAGLEV_INLINING))
        set_flag("--no-maglev-inlining");
    if (settings.is_precise && has_trait(version, V8_HIDES_WASM_INLINING) &&
        set_flag("--no-wasm-inlining"))
        leave_out_of_hash(WITH_NO_WASM_INLINING);

    /* V8 never logs the bytecode in the start-up snapshot of Node's official builds. The test runner
     * would hand this option on. */
    const char *users = variable_in(environ, "NODE_OPTIONS");
    if (is_node && has_trait(version, V8_SNAPSHOT_HIDES_BYTECODE) && !is_single_executable() &&
        !user_gave("node-snapshot *config-file* run run=* test") &&
        (users || !may_load_node_options()))
        lend("NODE_OPTIONS", "--no-node-snapshot", " ", users);
}

/* Only Deno asks for this variable and has a V8 that exports no API. */
static void start_deno(const char *users_flags) {
    static bool was_tried;
    if (set_flags || __atomic_exchange_n(&was_tried, true, __ATOMIC_SEQ_CST)) return;
    Module deno = main_module();
    read_deno_options(users_flags);
    if (!find_flag_table(&deno) || !prepare(&deno)) return;
    set_common_flags(&deno, false);
    if (settings.is_precise && offer_flag("--no-wasm-inlining"))
        leave_out_of_hash(WITH_NO_WASM_INLINING);
    lend("DENO_V8_FLAGS", deno_flags, ",", users_flags);
}

char *variable_for_v8(const char *name, const char *users_value) {
    if (strcmp(name, "DENO_V8_FLAGS") == 0) start_deno(users_value);
    return lent_name && !v8_has_started && strcmp(name, lent_name) == 0 ? lent_value : NULL;
}
