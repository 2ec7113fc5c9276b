/* The parts of the preloaded library that serve CPython. */
#pragma once
#include "versions.h"

/* 0 if this process holds no CPython, or one before 3.11. */
Version python_version(void);

typedef struct PyObject PyObject;
typedef PyObject *Evaluator(void *thread, void *frame, int throws);
/* Calls the evaluator from an address of its own, which then stands on the stack. */
typedef PyObject *Trampoline(void *thread, void *frame, int throws, Evaluator *evaluate);

/* A trampoline that the perf map calls py::FUNCTION:FILE, or NULL. One thread at a time may call it. */
Trampoline *new_trampoline(const char *function, const char *file);
