/* Puts a side file in the place of the jitdump that a runtime is about to write at our request.
 *
 * Its own would stay behind, take a low descriptor, and end the program on a full disk or at
 * RLIMIT_FSIZE. So it gets a descriptor that is no file's, on which every call succeeds.
 */
#pragma once
#include "modules.h"

/* Only the calls of this module are diverted. Switch the runtime on only if the result is true, which
 * it is at most once in a process. `on_use`, unless NULL, is called when the dump is opened, and
 * before each write to it. */
bool divert_jitdump(const Module *writer, void (*on_use)(void));
