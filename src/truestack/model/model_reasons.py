"""The reasons that the model gives."""

from truestack.model.reasons import fixed

FUNCTION_UNKNOWN = fixed("function-unknown", "the function in this place is not known")
SOURCE_VERSIONS = fixed(
    "source-versions",
    "where one file name stood for several texts, the others have # and a checksum after the name",
)
