"""What the watcher says of its recording."""

from truestack.model.reasons import template

WAITS_UNREAD = template(
    "waits-unread", "waits have no stacks, and stalls could not be sought: {cause}"
)
LOOP_UNWATCHED = template(
    "loop-unwatched",
    "the recorder got no CPU for {milliseconds:,} ms in which an event loop turned, so a stall may "
    "be missing",
)
