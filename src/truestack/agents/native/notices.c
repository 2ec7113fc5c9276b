#include "notices.h"

#include <sys/auxv.h>

#include "modules.h"

/* Two of the largest pages apart, or the kernel would join neighbours into one mapping. */
enum { FIRST_OFFSET = 1 << 30, SPACING = 2 << 16 };

static char *pages;

bool prepare_notices(void) {
    if (pages) return true;
    int descriptor = SYSTEM_CALL(SYS_openat, AT_FDCWD, own_module().path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    pages = map_memory(NOTICE_COUNT * SPACING, PROT_NONE, MAP_PRIVATE, descriptor, FIRST_OFFSET);
    SYSTEM_CALL(SYS_close, descriptor);
    return pages;
}

void post_notice(Notice notice) {
    if (prepare_notices())
        SYSTEM_CALL(SYS_mprotect, pages + notice * SPACING, getauxval(AT_PAGESZ),
                    PROT_READ | PROT_EXEC);
}
