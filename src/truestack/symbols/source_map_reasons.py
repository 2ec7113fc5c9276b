"""Why a source map cannot be used. Each follows the name of its script."""

from truestack.model.reasons import fixed, template

NOT_BASE64 = fixed("source-map-not-base64", "its inline source map is not valid base64")
NOT_LOCAL = template("source-map-not-local", "its source map is not a local file: {url}")
MISSING = template("source-map-missing", "its source map is missing: {path}")
TOO_LARGE = template("source-map-too-large", "its source map exceeds the limit of {gibibytes} GiB")
BROKEN = template("source-map-broken", "its source map is broken: {error}")
