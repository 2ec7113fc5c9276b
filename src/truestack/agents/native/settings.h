/* What the recorder asks of the agents, through the environment. See runtimes/launch.py. */
#pragma once
#include "system.h"

typedef struct {
    /* Empty if nothing is asked. The folder is gone for a process that outlives the recording, and
     * never exists under `truestack run`. */
    char folder[PATH_MAX];
    /* For all of a process's side files, when they have no name. */
    uint64_t size_cap;
    bool is_precise, wants_async, wants_allocations;
    /* Otherwise the process may run for weeks, with nobody looking. */
    bool is_being_recorded;
} Settings;

extern Settings settings;

/* Call before the program can have changed its environment. False if nothing is asked. */
bool read_settings(void);
