#include "settings.h"

Settings settings;

bool read_settings(void) {
    const char *folder = variable_in(environ, "TRUESTACK_FOLDER");
    const char *size_cap = variable_in(environ, "TRUESTACK_MAX_SIZE");
    if (!folder || *folder != '/' || strlen(folder) >= sizeof settings.folder || !size_cap)
        return false;
    strcpy(settings.folder, folder);
    settings.size_cap = take_number(&size_cap, 10);
    settings.is_precise = variable_in(environ, "TRUESTACK_PRECISE");
    settings.wants_async = variable_in(environ, "TRUESTACK_ASYNC");
    settings.wants_allocations = variable_in(environ, "TRUESTACK_ALLOCATIONS");
    settings.is_being_recorded = SYSTEM_CALL(SYS_faccessat, AT_FDCWD, folder, F_OK) == 0;
    return true;
}
