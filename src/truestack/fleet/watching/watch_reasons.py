"""What a watcher says in its windows."""

from truestack.model.reasons import fixed

FROM_OUTSIDE = fixed(
    "watch-has-no-deopts",
    "Watching from outside records no deopts, as only V8's log tells of them; "
    "watch --deopts -- COMMAND records them.",
)
