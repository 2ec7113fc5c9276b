/* The parts of the preloaded library that serve V8. */
#pragma once
#include "modules.h"
#include "side_file.h"

/* v8_options.c: what the user asks of Node, Deno and V8. */

void read_node_options(bool reads_arguments);
void read_deno_options(const char *users_flags);
/* Whether an option, without its dashes and with - for _, matches one of these glob patterns. They
 * are separated by spaces. */
bool user_gave(const char *patterns);
/* Node ignores a file's NODE_OPTIONS when the environment has any. */
bool may_load_node_options(void);
bool is_single_executable(void);

/* v8_flag_table.c: V8's own list of its flags. Names are as V8 has them, with _. */

typedef struct V8Flag V8Flag;
bool find_flag_table(const Module *v8);
V8Flag *flag_named(const char *name);
bool is_flag_on(const char *name);
/* Whether a switch whose name starts so is on, and is off by default. */
bool is_any_flag_switched_on(const char *prefix);
/* V8 takes a code cache or a snapshot only if a hash of its flags is as when that was made. */
void leave_out_of_flag_hash(V8Flag *flag);

/* v8_files.c: gives V8 streams of ours for the files that our flags name. */

/* Nobody else spells it so. It is real, or a V8 that opened files in a new way would abort. */
#define V8_FOLDER "/tmp/./././."

bool redirect_v8_files(const Module *v8);
bool create_v8_jitdump(void);
/* By the time that V8 opens a log, its flags are settled and no JavaScript has run. */
extern bool v8_has_started;

/* v8_log.c: the journal, one side file that holds the logs of all isolates. */

bool create_v8_journal(void);
/* Adds a line for the recorder. */
void note_in_journal(const char *word, const char *text);
FILE *open_log_stream(void);

/* v8_dump.c */

FILE *open_dump_stream(const SideFile *file);
void flush_dump_stream(void);

/* v8_heap.c */

typedef uintptr_t Tagged;
/* Receives a run of characters, each `width` bytes wide. */
typedef void Consumer(void *context, const void *characters, size_t count, int width);

bool learn_heap_layout(const Module *v8);
/* The functions below may be called only if it is. */
bool is_heap_layout_known(void);
/* 0 if the function at this address has none. */
Tagged script_of(uintptr_t function);
/* False, with nothing consumed, if it cannot be read. Without a consumer, they only tell that. */
bool read_script_name(Tagged script, Consumer *consume, void *context);
bool read_script_text(Tagged script, Consumer *consume, void *context);
