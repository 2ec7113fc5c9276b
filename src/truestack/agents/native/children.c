/* Takes this library out of LD_PRELOAD for a program that could not load it, about which the dynamic
 * loader would complain on that program's stderr.
 *
 * The exec functions run after a fork or vfork, so they allocate nothing.
 */
#include "preload.h"

#include <spawn.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/statfs.h>

#include "modules.h"
#include "settings.h"

#if defined(__x86_64__)
enum { OUR_MACHINE = EM_X86_64 };
#else
enum { OUR_MACHINE = EM_AARCH64 };
#endif
/* From linux/prctl.h, linux/capability.h, linux/statfs.h and linux/binfmts.h. */
enum { AMBIENT = 47, IS_SET = 1, DAC_OVERRIDE = 1, DAC_READ_SEARCH = 2, MOUNTED_NOEXEC = 8 };
enum { HEAD_BYTES = 256, MOST_INTERPRETERS = 5 };

#define PRELOAD "LD_PRELOAD"
#define SEPARATORS ": "

typedef int Exec(const char *, char *const[], char *const[]);
typedef int Spawn(pid_t *, const char *, const posix_spawn_file_actions_t *,
                  const posix_spawnattr_t *, char *const[], char *const[]);

static struct {
    Exec *execve, *execvpe;
    int (*fexecve)(int, char *const[], char *const[]);
    int (*execveat)(int, const char *, char *const[], char *const[], int);
    Spawn *posix_spawn, *posix_spawnp;
    int (*system)(const char *);
    FILE *(*popen)(const char *, const char *);
} next;

static const char *library_path;
static struct stat library_at_start;

void start_guarding_children(void) {
    if (library_path) return;
#define FIND(name) next.name = next_symbol(#name)
    FIND(execve), FIND(execvpe), FIND(fexecve), FIND(execveat);
    FIND(posix_spawn), FIND(posix_spawnp), FIND(system), FIND(popen);
    const char *path = own_module().path;
    SYSTEM_CALL(SYS_newfstatat, AT_FDCWD, path, &library_at_start, 0);
    library_path = path;
}

static bool keeps_across_exec(int capability) {
    return SYSTEM_CALL(SYS_prctl, AMBIENT, IS_SET, capability) == 1;
}

/* The process may have a new root or user, and truestack may have been removed. */
static bool is_library_in_reach(void) {
    int descriptor = SYSTEM_CALL(SYS_openat, AT_FDCWD, library_path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    struct stat now;
    struct statfs mount = {0};
    long error = SYSTEM_CALL(SYS_fstat, descriptor, &now);
    SYSTEM_CALL(SYS_fstatfs, descriptor, &mount);
    SYSTEM_CALL(SYS_close, descriptor);
    /* An upgrade replaces the file. Another user's file in its place must not be loaded. */
    if (error || mount.f_flags & MOUNTED_NOEXEC ||
        (!is_same_file(&now, &library_at_start) && now.st_uid != library_at_start.st_uid))
        return false;
    /* Unlike open, access ignores the capabilities that an exec drops. */
    return SYSTEM_CALL(SYS_faccessat, AT_FDCWD, library_path, R_OK) == 0 ||
           keeps_across_exec(DAC_OVERRIDE) || keeps_across_exec(DAC_READ_SEARCH);
}

static bool can_anyone_read_library(void) {
    char path[strlen(library_path) + 1];
    strcpy(path, library_path);
    for (mode_t needed = S_IROTH; *path; needed = S_IXOTH) {
        struct stat found;
        if (SYSTEM_CALL(SYS_newfstatat, AT_FDCWD, path, &found, 0) < 0 || !(found.st_mode & needed))
            return false;
        char *slash = strrchr(path, '/');
        *(slash ? slash : path) = '\0';
    }
    return true;
}

static bool has_loader(int descriptor, const Elf64_Ehdr *header) {
    for (int index = 0; index < header->e_phnum; index++) {
        uint32_t type;
        uint64_t offset = header->e_phoff + (uint64_t)index * header->e_phentsize;
        if (SYSTEM_CALL(SYS_pread64, descriptor, &type, sizeof type, offset) != sizeof type) break;
        if (type == PT_INTERP) return true;
    }
    return false;
}

static bool suits_program_at(const char *path, int depth);

static bool suits_program(int descriptor, int depth) {
    union {
        char text[HEAD_BYTES + 1];
        Elf64_Ehdr elf;
    } head = {0};
    if (SYSTEM_CALL(SYS_pread64, descriptor, &head, HEAD_BYTES, 0) < 0) return false;
    if (starts_with(head.text, "#!")) {
        char *interpreter = head.text + 2 + strspn(head.text + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        return depth < MOST_INTERPRETERS && suits_program_at(interpreter, depth + 1);
    }
    if (!starts_with(head.text, ELFMAG)) return true; /* left to the shell */
    if (head.elf.e_ident[EI_CLASS] != ELFCLASS64 || head.elf.e_machine != OUR_MACHINE) return false;
    /* A static program passes the variable on unguarded, perhaps as another user, as gosu does. */
    return has_loader(descriptor, &head.elf) || SYSTEM_CALL(SYS_geteuid) != 0 ||
           can_anyone_read_library();
}

static bool is_regular_file(const char *path) {
    struct stat found;
    return SYSTEM_CALL(SYS_newfstatat, AT_FDCWD, path, &found, 0) == 0 && S_ISREG(found.st_mode);
}

static bool suits_program_at(const char *path, int depth) {
    if (!is_regular_file(path)) return true; /* the exec will fail */
    int descriptor = SYSTEM_CALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    bool suits = suits_program(descriptor, depth);
    SYSTEM_CALL(SYS_close, descriptor);
    return suits;
}

static bool suits_program_on_path(const char *name) {
    if (strchr(name, '/')) return suits_program_at(name, 0);
    const char *folders = variable_in(environ, "PATH");
    for (const char *folder = folders ? folders : "/bin:/usr/bin";; folder++) {
        size_t length = strcspn(folder, ":");
        if (length + strlen(name) + 2 <= PATH_MAX) {
            char path[length + strlen(name) + 2];
            memcpy(path, folder, length);
            path[length] = '/';
            strcpy(path + length + (length > 0), name);
            if (is_regular_file(path) && SYSTEM_CALL(SYS_faccessat, AT_FDCWD, path, X_OK) == 0)
                return suits_program_at(path, 0);
        }
        if (!*(folder += length)) return true;
    }
}

/* The recorder asks this for the command itself. */
EXPORTED int truestack_can_serve(const char *program) {
    return is_library_in_reach() && suits_program_at(program, 0);
}

/* Where our path stands in the value of LD_PRELOAD, or NULL. */
static const char *place_of_library(const char *list) {
    start_guarding_children(); /* another library's constructor may get here before ours has run */
    for (size_t length; list && *(list += strspn(list, SEPARATORS)); list += length) {
        length = strcspn(list, SEPARATORS);
        if (length == strlen(library_path) && starts_with(list, library_path)) return list;
    }
    return NULL;
}

/* `list` is a value of LD_PRELOAD. */
static void take_library_out(char *list) {
    for (char *place; (place = (char *)place_of_library(list));) {
        const char *rest = place + strlen(library_path);
        rest += *rest != '\0';
        memmove(place, rest, strlen(rest) + 1);
    }
}

/* A JIT that was told to write into the recording's folder might fail without it. */
static bool names_lost_folder(const char *variable) {
    const char *folder = variable + strlen("JITDUMPDIR=");
    return *settings.folder && starts_with(variable, "JITDUMPDIR=") &&
           starts_with(folder, settings.folder) &&
           SYSTEM_CALL(SYS_faccessat, AT_FDCWD, folder, W_OK) < 0;
}

/* One call of any of these functions. */
typedef struct {
    enum { EXEC, EXEC_DESCRIPTOR, EXEC_AT, SPAWN } way;
    const char *program;
    bool searches_path;
    char *const *words;
    int descriptor, flags;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
} Call;

static bool can_serve(const Call *call) {
    if (!is_library_in_reach()) return false;
    if (call->way == EXEC_DESCRIPTOR) return suits_program(call->descriptor, 0);
    if (!call->program) return true;
    if (call->way == EXEC_AT && !*call->program) return suits_program(call->descriptor, 0);
    /* The path may count from a folder that we cannot tell. */
    bool has_other_folder = call->way == EXEC_AT ? call->descriptor != AT_FDCWD : call->actions != NULL;
    bool is_searched = call->searches_path && !strchr(call->program, '/');
    if (has_other_folder && *call->program != '/' && !is_searched && !is_regular_file(call->program))
        return false;
    return call->searches_path ? suits_program_on_path(call->program)
                               : suits_program_at(call->program, 0);
}

static int pass_on(const Call *call, char *const variables[]) {
    if (call->way == EXEC_DESCRIPTOR) return next.fexecve(call->descriptor, call->words, variables);
    if (call->way == EXEC_AT && !next.execveat) return errno = ENOSYS, -1;
    if (call->way == EXEC_AT)
        return next.execveat(call->descriptor, call->program, call->words, variables, call->flags);
    if (call->way == EXEC)
        return (call->searches_path ? next.execvpe : next.execve)(call->program, call->words, variables);
    Spawn *spawn = call->searches_path ? next.posix_spawnp : next.posix_spawn;
    return spawn(call->pid, call->program, call->actions, call->attributes, call->words, variables);
}

static int guarded(Call call, char *const variables[]) {
    const char *list = variable_in(variables, PRELOAD);
    if (!place_of_library(list)) return pass_on(&call, variables);
    const char *preload = list - strlen(PRELOAD "=");
    size_t count = 0;
    while (variables[count]) count++;
    char *kept[count + 1], shorter[strlen(preload) + 1], **end = kept;
    take_library_out(strcpy(shorter, preload) + strlen(PRELOAD "="));
    /* With that variable, as from ldd, the loader prints what it loads. */
    bool is_served = !variable_in(variables, "LD_TRACE_LOADED_OBJECTS") && can_serve(&call);
    for (char *const *each = variables; *each; each++) {
        if (*each != preload || is_served) {
            if (!names_lost_folder(*each)) *end++ = *each;
        } else if (strcmp(shorter, PRELOAD "=") != 0) {
            *end++ = shorter;
        }
    }
    *end = NULL;
    return pass_on(&call, kept);
}

static int exec(const char *program, bool searches_path, char *const words[], char *const variables[]) {
    return guarded((Call){EXEC, program, searches_path, words}, variables);
}

/* `words` is a list that ends with NULL, after which `takes_variables` expects one more argument. */
static int exec_listed(const char *program, bool searches_path, bool takes_variables,
                       const char *first, va_list rest) {
    va_list counted;
    va_copy(counted, rest);
    size_t count = 0;
    for (const char *word = first; word; word = va_arg(counted, char *)) count++;
    va_end(counted);
    char *words[count + 1];
    words[0] = (char *)first;
    for (size_t index = 1; index <= count; index++) words[index] = va_arg(rest, char *);
    return exec(program, searches_path, words, takes_variables ? va_arg(rest, char **) : environ);
}

#define EXEC_LISTED(name, searches_path, takes_variables)                                  \
    EXPORTED int name(const char *program, const char *first, ...) {                       \
        va_list rest;                                                                      \
        va_start(rest, first);                                                             \
        int result = exec_listed(program, searches_path, takes_variables, first, rest);    \
        va_end(rest);                                                                      \
        return result;                                                                     \
    }
EXEC_LISTED(execl, false, false)
EXEC_LISTED(execlp, true, false)
EXEC_LISTED(execle, false, true)

EXPORTED int execve(const char *path, char *const words[], char *const variables[]) {
    return exec(path, false, words, variables);
}

EXPORTED int execvpe(const char *name, char *const words[], char *const variables[]) {
    return exec(name, true, words, variables);
}

EXPORTED int execv(const char *path, char *const words[]) { return exec(path, false, words, environ); }
EXPORTED int execvp(const char *name, char *const words[]) { return exec(name, true, words, environ); }

EXPORTED int fexecve(int descriptor, char *const words[], char *const variables[]) {
    return guarded((Call){EXEC_DESCRIPTOR, .words = words, .descriptor = descriptor}, variables);
}

EXPORTED int execveat(int folder, const char *path, char *const words[], char *const variables[],
                      int flags) {
    return guarded((Call){EXEC_AT, path, false, words, folder, flags}, variables);
}

#define SPAWN_BY(name, searches_path)                                                             \
    EXPORTED int name(pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions, \
                      const posix_spawnattr_t *attributes, char *const words[],                   \
                      char *const variables[]) {                                                  \
        Call call = {SPAWN, program, searches_path, words, -1, 0, pid, actions, attributes};      \
        return guarded(call, variables);                                                          \
    }
SPAWN_BY(posix_spawn, false)
SPAWN_BY(posix_spawnp, true)

/* system and popen take no environment but the process's own. */
static void guard_shell(void) {
    const char *list = variable_in(environ, PRELOAD);
    if (!place_of_library(list) || truestack_can_serve("/bin/sh")) return;
    char shorter[strlen(list) + 1];
    take_library_out(strcpy(shorter, list));
    *shorter ? setenv(PRELOAD, shorter, true) : unsetenv(PRELOAD);
}

EXPORTED int system(const char *command) {
    guard_shell();
    return next.system(command);
}

EXPORTED FILE *popen(const char *command, const char *mode) {
    guard_shell();
    return next.popen(command, mode);
}
