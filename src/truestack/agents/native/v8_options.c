/* Finds the options that the user gives to Node, Deno and V8, which ours must not override. */
#include "preload.h"

#include <fnmatch.h>

#include "v8.h"

enum { LONGEST_OPTION = 128 };

/* Node's options whose value may be the next word. A test compares them with each Node's own list. */
static const char TAKE_VALUES[] =
    "C e p pe r allow-fs-read allow-fs-write bench-* build-sea conditions cpu-prof-* diagnostic-dir disable-proto "
    "disable-warning dns-result-order env-file* eval heap-prof-* heapsnapshot-* icu-data-dir import "
    "input-type inspect-publish-uid *loader localstorage-file max-http-header-size policy-integrity "
    "print redirect-warnings report-dir* report-filename report-signal require run secure-heap* "
    "security-revert* snapshot-blob stack-trace-limit title tls-cipher-list tls-keylog "
    "trace-event-* trace-require-module unhandled-rejections use-largepages v8-pool-size vfs-* "
    "watch-kill-signal watch-path *-sea-config *-snapshot-config openssl-config *-port *-timeout *-percentage "
    "*test-isolation experimental-config-file experimental-default-type experimental-package-map "
    "experimental-policy "
    "experimental-test-tag-filter test-concurrency test-coverage-*[se] test-global-setup test-*-pattern "
    "test-random-seed test-reporter* test-rerun-failures test-shard";

/* The options are those of a variable, and the arguments before the script's name. */
static const char *list, *list_separators;
static int options_end;

static bool matches(const char *option, size_t length, const char *patterns) {
    char name[LONGEST_OPTION], pattern[LONGEST_OPTION];
    size_t dashes = strspn(option, "-");
    if (!dashes || dashes >= length) return false;
    snprintf(name, sizeof name, "%.*s", (int)(length - dashes), option + dashes);
    for (char *underscore; (underscore = strchr(name, '_'));) *underscore = '-';
    for (size_t size; *(patterns += strspn(patterns, " ")); patterns += size) {
        snprintf(pattern, sizeof pattern, "%.*s", (int)(size = strcspn(patterns, " ")), patterns);
        if (fnmatch(pattern, name, 0) == 0) return true;
    }
    return false;
}

static bool argument_matches(int index, const char *patterns) {
    return matches(arguments[index], strlen(arguments[index]), patterns);
}

static bool any_in_list(const char *options, const char *patterns) {
    for (size_t length; options && *(options += strspn(options, list_separators)); options += length)
        if (matches(options, length = strcspn(options, list_separators), patterns)) return true;
    return false;
}

void read_node_options(bool reads_arguments) {
    list = variable_in(environ, "NODE_OPTIONS"), list_separators = " \"";
    for (int index = 1; reads_arguments && index < argument_count; options_end = ++index) {
        bool is_value = !strchr(arguments[index - 1], '=') && argument_matches(index - 1, TAKE_VALUES);
        if (strcmp(arguments[index], "--") == 0 || (*arguments[index] != '-' && !is_value)) break;
    }
}

void read_deno_options(const char *users_flags) { list = users_flags, list_separators = ","; }

bool user_gave(const char *patterns) {
    for (int index = 1; index < options_end; index++)
        if (argument_matches(index, patterns)) return true;
    for (int index = 1; *list_separators == ',' && index < argument_count; index++)
        if (starts_with(arguments[index], "--v8-flags=") &&
            any_in_list(strchr(arguments[index], '=') + 1, patterns))
            return true;
    return any_in_list(list, patterns);
}

bool may_load_node_options(void) {
    for (int index = 1; index < options_end; index++) {
        if (!argument_matches(index, "env-file*")) continue;
        const char *equals = strchr(arguments[index], '=');
        const char *path = equals ? equals + 1 : arguments[index + 1];
        if (path && file_may_hold(path, "NODE_OPTIONS")) return true;
    }
    return false;
}

/* Its arguments are the program's own. postject adds a note that holds the program. */
bool is_single_executable(void) {
    Module program = main_module();
    for (size_t index = 0; index < program.segment_count; index++) {
        const Elf64_Phdr *segment = &program.segments[index];
        uintptr_t at = program.bias + segment->p_vaddr, end = at + segment->p_memsz;
        if (segment->p_type != PT_NOTE || !segment_at(&program, PT_LOAD, at)) continue;
        while (at + sizeof(Elf64_Nhdr) + sizeof "NODE_SEA_BLOB" <= end) {
            const Elf64_Nhdr *note = (const void *)at;
            if (starts_with((const char *)(note + 1), "NODE_SEA_BLOB")) return true;
            at += sizeof *note + ((note->n_namesz + 3ul) & ~3ul) + ((note->n_descsz + 3ul) & ~3ul);
        }
    }
    return false;
}
