/* The parts of the preloaded library, as preload.c calls them. */
#pragma once
#include "system.h"

/* The program's command line, or none if it could not be found. */
extern int argument_count;
extern char **arguments;

/* For a runtime's file of options. True also if that cannot be told, as of a pipe, which can be read
 * only once. False if there is no such file. */
bool file_may_hold(const char *path, const char *text);

/* Allocates the path of one of our other files. False if this process cannot read it. */
bool path_beside_library(char **path, const char *name);

void start_guarding_children(void);
void start_v8(void);

/* Each gives a value for its runtime to read in place of the user's, or NULL. */
char *variable_for_v8(const char *name, const char *users_value);
char *variable_for_python(const char *name, const char *users_value, const void *caller);
char *variable_for_julia(const char *name, const char *users_value, const void *caller);

/* These runtimes take their switch in another way. A call of getenv only shows that they start. */
void prepare_bun(const char *name, const void *caller);
void prepare_dotnet(const char *name, const void *caller);
