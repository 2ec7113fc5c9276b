/* Tells the recorder what an agent had to leave undone, when it may be unable to write anything.
 *
 * A stretch of the agent's own file, far past its end, is mapped without any access. Posting a notice
 * makes one page of that executable. The kernel reports this to a sampler, with its time, and
 * /proc/PID/maps shows it to one that attaches later. It takes no descriptor, disk or privilege.
 */
#pragma once
#include "system.h"

/* As in runtimes/notices.py. */
typedef enum {
    DISK_FULL,
    FILE_SIZE_LIMIT,
    SIZE_CAP,
    NO_DESCRIPTOR,
    DESCRIPTOR_CLOSED,
    WRITE_FAILED,
    FORKED,
    V8_UNKNOWN_BUILD,
    V8_FLAGS_ARE_FIXED,
    V8_PRINTS_ITS_LOG,
    V8_IS_SANDBOXED,
    PYTHON_UNKNOWN_VERSION,
    PYTHON_IGNORES_SITE,
    PYTHON_JIT_IS_ON,
    PYTHON_SWITCHED_OFF,
    PYTHON_NO_CODE_MEMORY,
    PYTHON_TOO_MANY_FUNCTIONS,
    PYTHON_TOO_DEEP,
    JVM_UNKNOWN_VERSION,
    JVM_WRITES_ARCHIVE,
    JVM_REFUSES_AGENTS,
    NOTICE_COUNT,
} Notice;

/* This takes a descriptor for a moment. If it fails, switch nothing on: we could not say so when
 * names stop being true. */
bool prepare_notices(void);
void post_notice(Notice notice);
