"""What runs inside a program. docs/inside.md says all that it does there."""

import os

FOLDER = os.path.dirname(os.path.abspath(__file__))
PRELOAD_NAME = "preload.abi3.so"
LIBRARY_NAMES = (PRELOAD_NAME, "jvm_agent.abi3.so")

# The variables that native/settings.c reads.
FOLDER_VARIABLE = "TRUESTACK_FOLDER"
MAX_SIZE_VARIABLE = "TRUESTACK_MAX_SIZE"
PRECISE_VARIABLE = "TRUESTACK_PRECISE"
HOOKS_VARIABLE = "TRUESTACK_ASYNC"
ALLOCATIONS_VARIABLE = "TRUESTACK_ALLOCATIONS"

# Below a recording's folder. They are apart, since two JITs of one process would want one name.
JITDUMP_FOLDER, NUMBA_FOLDER = "jitdumps", "numba"
# Where native/ring.c puts its files.
RING_FOLDER = "rings"

# How node/main.js starts the names of its scripts.
NODE_SCRIPTS = "node:truestack/"
