"""The one lock over all shared state of the library."""

import os
import threading

# Reentrant, because a finalizer may free code in the middle of any call.
LOCK = threading.RLock()

# Held across a fork, so that the child never inherits a change that is half made.
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)
