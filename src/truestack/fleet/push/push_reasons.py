"""What a receiver is told besides the samples."""

from truestack.model.reasons import template

NOT_PUSHED = template("windows-not-pushed", "Earlier windows that never arrived here: {count}.")
