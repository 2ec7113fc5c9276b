/* The start of the library that LD_PRELOAD brings into every process of a recording.
 *
 * No runtime's switch is in the environment, where it would reach versions that it breaks, and
 * processes in which we are not there to guard it. A runtime that we know is lent a value when it
 * calls getenv for it, and the program and its children never see that value.
 */
#include "preload.h"

#include <link.h>

#include "modules.h"
#include "settings.h"

enum { LARGEST_FILE_OF_OPTIONS = 1 << 20 };

int argument_count;
char **arguments;

static bool is_switched_on;

EXPORTED char *getenv(const char *name) {
    /* An allocator may ask before any constructor has run. */
    static char *(*next)(const char *);
    if (!next && is_switched_on) next = next_symbol("getenv");
    char *value = next ? next(name) : variable_in(environ, name);
    if (!is_switched_on) return value;
    int programs_error = errno;
    char *lent = variable_for_v8(name, value);
    if (!lent) lent = variable_for_python(name, value, __builtin_return_address(0));
    if (!lent) lent = variable_for_julia(name, value, __builtin_return_address(0));
    prepare_bun(name, __builtin_return_address(0));
    prepare_dotnet(name, __builtin_return_address(0));
    errno = programs_error;
    return lent ? lent : value;
}

bool file_may_hold(const char *path, const char *text) {
    struct stat found;
    if (SYSTEM_CALL(SYS_newfstatat, AT_FDCWD, path, &found, 0) < 0) return false;
    if (!S_ISREG(found.st_mode) || found.st_size > LARGEST_FILE_OF_OPTIONS) return true;
    int descriptor = SYSTEM_CALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    char *content = calloc(found.st_size + 1, 1);
    bool may_hold = !content || SYSTEM_CALL(SYS_read, descriptor, content, found.st_size) < 0 ||
                    strstr(content, text);
    free(content);
    if (descriptor >= 0) SYSTEM_CALL(SYS_close, descriptor);
    return may_hold;
}

bool path_beside_library(char **path, const char *name) {
    const char *library = own_module().path, *slash = strrchr(library, '/');
    if (!slash || asprintf(path, "%.*s/%s", (int)(slash - library), library, name) < 0) return false;
    int descriptor = SYSTEM_CALL(SYS_openat, AT_FDCWD, *path, O_RDONLY | O_CLOEXEC);
    return descriptor >= 0 && SYSTEM_CALL(SYS_close, descriptor) == 0;
}

/* glibc passes them to a constructor. With musl they are found where the kernel put them: their
 * count, the arguments and the environment lie in a row at the top of the stack. */
static void find_arguments(int count, char **words, char **variables) {
    if (next_symbol("gnu_get_libc_version") && variables == words + count + 1) {
        argument_count = count, arguments = words;
    } else if ((void *)environ > __builtin_frame_address(0)) {
        for (arguments = environ - 1; (uintptr_t)arguments[-1] != (uintptr_t)argument_count;)
            arguments--, argument_count++;
    }
}

static bool has_c_library(void) {
    /* The compiler would take any function's address to be true. */
    void *volatile function = dl_iterate_phdr;
    return function;
}

/* One installation of truestack may profile another. An older one has its flags in a variable. */
static bool is_the_only_agent(void) {
    Module first = module_at(find_symbol("truestack_can_serve"));
    return first.segments && first.bias == own_module().bias &&
           !variable_in(environ, "TRUESTACK_V8_FLAGS");
}

__attribute__((constructor)) static void start(int count, char **words, char **variables) {
    if (!has_c_library()) return;
    int programs_error = errno;
    start_guarding_children();
    if (is_the_only_agent() && read_settings()) {
        find_arguments(count, words, variables);
        start_v8();
        is_switched_on = true;
    }
    errno = programs_error;
}
