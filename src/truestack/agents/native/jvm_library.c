/* The JVM's agent as one unit. It shares parts with the preloaded library, and a parallel build would
 * have both write the same object files.
 */
#include "jvm_agent.c"
#include "modules.c"
#include "notices.c"
#include "settings.c"
#include "side_file.c"
#include "versions.c"
