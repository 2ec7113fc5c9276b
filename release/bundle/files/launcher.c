/* bin/truestack and bin/PYTHON of the bundle. It is static, and becomes the bundle's own dynamic
 * loader, which runs the bundle's Python. So it needs no library of the system, and any folder.
 * The build defines PYTHON as a string, such as "python3.11".
 */

#define _GNU_SOURCE
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* truestack_bundle.py takes this off the names again, once they can do no harm. */
#define HIDDEN "TRUESTACK_HIDDEN_"
/* How npm/truestack hands over the environment that it was started with. */
#define SAVE_OPTION "--escape-environment"
#define SAVED "TRUESTACK_ESCAPED_ENVIRONMENT"
/* Under the kernel's limit on one variable, MAX_ARG_STRLEN. */
#define MOST_SAVED 130000
#define CANNOT_START 125

/* These are meant for the program's loader, libc or Python, which are not ours. */
static const char *const foreign[] = {
    "LD_", "GCONV_PATH=", "LOCPATH=", "PYTHON", "__PYVENV_LAUNCHER__=", HIDDEN,
};

static void fail(const char *what) {
    fprintf(stderr, "truestack: cannot start: %s: %s\n", what, strerror(errno));
    exit(CANNOT_START);
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) fail("calloc");
    return memory;
}

static char *joined(const char *first, const char *second) {
    return strcat(strcpy(allocate(strlen(first) + strlen(second) + 1, 1), first), second);
}

/* Copies /proc/PID/environ from standard input, in a form that a shell's variable can hold. */
static int escape_environment(void) {
    static char text[MOST_SAVED + 2];
    size_t size = 0;
    for (int byte; (byte = getchar()) != EOF;) {
        if (size >= MOST_SAVED) return 1;
        if (byte == '\0' || byte == '\\') text[size++] = '\\';
        text[size++] = byte ? byte : '0';
    }
    return ferror(stdin) || fwrite(text, 1, size, stdout) != size;
}

static char **unescaped(char *text) {
    char **variables = allocate(strlen(text) / 2 + 1, sizeof *variables), **next = variables;
    char *start = text, *out = text;
    while (*text) {
        bool is_escaped = text[0] == '\\' && text[1];
        text += is_escaped;
        *out++ = is_escaped && *text == '0' ? '\0' : *text;
        text++;
        if (!out[-1]) *next++ = start, start = out;
    }
    return variables;
}

static void hide_foreign(char **variables) {
    for (; *variables; variables++)
        for (size_t each = 0; each < sizeof foreign / sizeof *foreign; each++)
            if (!strncmp(*variables, foreign[each], strlen(foreign[each]))) {
                *variables = joined(HIDDEN, *variables);
                break;
            }
}

int main(int count, char **words) {
    if (count == 2 && !strcmp(words[1], SAVE_OPTION)) return escape_environment();
    char **variables = getenv(SAVED) ? unescaped(getenv(SAVED)) : environ;
    hide_foreign(variables);

    const char *started_as = (const char *)getauxval(AT_EXECFN);
    char *folder = realpath(started_as, NULL);
    if (!folder) fail(started_as);
    char *name = strrchr(folder, '/');
    *name++ = '\0';

    char **command = allocate(count + 12, sizeof *command), **next = command;
    /* The loader's name is the one that ps and top show. */
    *next++ = joined(folder, "/../libexec/truestack");
    *next++ = "--inhibit-cache";
    /* The folder's own name could hold a colon, which would split it. */
    *next++ = "--library-path", *next++ = "$ORIGIN/../lib";
    /* This becomes sys.executable, so Python starts Python through us. */
    *next++ = "--argv0", *next++ = joined(folder, "/" PYTHON);
    *next++ = joined(folder, "/../libexec/" PYTHON);
    *next++ = "-IB";
    if (strcmp(name, PYTHON))
        *next++ = "-c", *next++ = "import truestack_bundle as b; b.main()";
    for (int each = 1; each < count; each++) *next++ = words[each];
    execve(command[0], command, variables);
    if (errno == ENOENT) fail("its folder is not whole; link to bin/truestack, and do not copy it");
    fail(command[0]);
}
