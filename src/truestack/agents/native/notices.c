#include "notices.h"

#include <sys/auxv.h>

#include "modules.h"

/* Two of the largest pages apart, or the kernel would join neighbours into one mapping. */
enum { FIRST_OFFSET = 1 << 30, SPACING = 2 << 16 };

static char *pages;

static char *map_own_file(char *place, size_t size, int protection, long offset) {
    int descriptor = SYSTEM_CALL(SYS_openat, AT_FDCWD, own_module().path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return NULL;
    int flags = MAP_PRIVATE | (place ? MAP_FIXED : 0);
    long start = SYSTEM_CALL(SYS_mmap, place, size, protection, flags, descriptor, offset);
    SYSTEM_CALL(SYS_close, descriptor);
    return start < 0 ? NULL : (char *)start;
}

bool prepare_notices(void) {
    return pages || (pages = map_own_file(NULL, NOTICE_COUNT * SPACING, PROT_NONE, FIRST_OFFSET));
}

void post_notice(Notice notice) {
    if (!prepare_notices()) return;
    size_t offset = notice * SPACING, size = getauxval(AT_PAGESZ);
    /* Under PR_SET_MDWE no mapping may become executable, but a new one may be. */
    if (SYSTEM_CALL(SYS_mprotect, pages + offset, size, PROT_READ | PROT_EXEC) < 0)
        map_own_file(pages + offset, size, PROT_READ | PROT_EXEC, FIRST_OFFSET + offset);
}
