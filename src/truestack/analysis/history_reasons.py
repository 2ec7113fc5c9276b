"""What is said of a recording of which only the end was kept."""

from truestack.model.reasons import template

START_DROPPED = template(
    "start-dropped", "the first {seconds:,} s of the session were dropped, to bound memory"
)
