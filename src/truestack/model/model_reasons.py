"""The reasons that the model gives."""

from truestack.model.reasons import fixed

FUNCTION_UNKNOWN = fixed("function-unknown", "the function in this place is not known")
