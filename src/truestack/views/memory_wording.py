"""The words for memory, collections and trends, for every view."""

from truestack.analysis.trends import Course, Trend
from truestack.model.memory import Collection, Gauge
from truestack.views.units import byte_rate

GAUGE_WORDS = {
    Gauge.RESIDENT: "resident",
    Gauge.HEAP_SIZE: "heap",
    Gauge.HEAP_USED: "heap in use",
    Gauge.HEAP_LIVE: "live heap",
}
COLLECTION_WORDS = {
    Collection.UNKNOWN: "of unknown kind",
    Collection.MINOR: "minor",
    Collection.MAJOR: "major",
}
GARBAGE_ADVICE = "record --allocations shows which lines make the garbage"

_TREND_WORDS = {
    Trend.LEVELLED: "levelled off",
    Trend.UNEVEN: "rose unevenly",
    Trend.FLAT: "flat",
    Trend.SHRANK: "shrank",
    Trend.UNKNOWN: "",
}


def trend_words(course: Course | None) -> str:
    if course is None:
        return ""
    if course.trend is Trend.GROWING:
        return f"grows {byte_rate(course.bytes_per_second)}"
    return _TREND_WORDS[course.trend]
