"""The doubt that folding adds."""

from truestack.model.reasons import template

BESIDE_FOLDED = template("beside-unsure-frame", "a folded frame beside it is unsure: {doubt}")
