"""The doubts that the analysis adds."""

from truestack.model.reasons import fixed, template

BESIDE_FOLDED = template("beside-unsure-frame", "a folded frame beside it is unsure: {doubt}")
MODULE_GUESSED = fixed("module-guessed", "only the order of events says which module was loading")
