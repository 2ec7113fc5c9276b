/* Lends a starting CPython a PYTHONPATH that leads to python_site/sitecustomize.py. */
#include "preload.h"

#include "modules.h"
#include "notices.h"
#include "python.h"

Version python_version(void) {
    const unsigned long *packed = find_symbol("Py_Version"); /* from 3.11 on */
    return packed ? VERSION(*packed >> 24, *packed >> 16 & 255, *packed >> 8 & 255) : 0;
}

/* With -S, nothing would take our folder out of sys.path again. */
static bool skips_site(void) {
    for (int index = 1; index < argument_count && *arguments[index] == '-'; index++) {
        const char *letters = arguments[index] + 1;
        const char *last = *letters == '-' ? "" : letters + strcspn(letters, "ScmWX");
        if (*last == 'S') return true;
        if (*last == 'c' || *last == 'm') break;
        /* These have their value in the next word. */
        index += (*last && !last[1]) || strcmp(letters, "-check-hash-based-pycs") == 0;
    }
    return false;
}

char *variable_for_python(const char *name, const char *users_value, const void *caller) {
    if (strcmp(name, "PYTHONPATH") != 0) return NULL;
    int (*is_initialized)(void) = find_symbol("Py_IsInitialized");
    Version version = python_version();
    if (!version || !is_initialized || is_initialized()) return NULL;
    /* A program that embeds Python may ask for itself. */
    if (module_at(caller).segments != module_at(is_initialized).segments) return NULL;
    if (!has_trait(version, PYTHON_TAKES_START_UP_HOOK))
        return post_notice(PYTHON_UNKNOWN_VERSION), NULL;
    if (skips_site()) return post_notice(PYTHON_IGNORES_SITE), NULL;
    char *folder, *value;
    if (!path_beside_library(&folder, "python_site") || strchr(folder, ':')) return NULL;
    if (!users_value || !*users_value) return folder;
    return asprintf(&value, "%s:%s", folder, users_value) < 0 ? NULL : value;
}
