"""Memory, collections and the readings of heaps as JSON; see docs/reports.md."""

from truestack.analysis.allocation_sites import Heap, Site, heaps
from truestack.analysis.memory import levels, pauses
from truestack.analysis.trends import Course
from truestack.model.profile import Profile
from truestack.views.terminal.as_json import Document, milliseconds, thread_document


def memory_document(profile: Profile) -> Document:
    return {
        "memory": [
            thread_document(profile, level.thread)
            | {"gauge": level.gauge.label}
            | {"start_bytes": level.start, "peak_bytes": level.peak, "end_bytes": level.end}
            for level in levels(profile)
        ],
        "collections": [
            thread_document(profile, each.thread)
            | {
                "kind": each.kind.label,
                "count": each.collections,
                "pause_ms": milliseconds(each.total_ns),
                "longest_ms": milliseconds(each.longest_ns),
                "longest_is_at_least": each.may_be_longer,
                "estimated": each.estimated,
            }
            for each in pauses(profile)
        ],
        "heaps": [_heap(heap, profile) for heap in heaps(profile) if len(heap.times_ns)],
    }


def _heap(heap: Heap, profile: Profile) -> Document:
    sites = sorted((site for site in heap.sites if site.peak), key=lambda site: -site.peak)
    return thread_document(profile, heap.thread) | {
        "readings_ms": list(map(milliseconds, heap.times_ns.tolist())),
        "bytes": heap.sizes.astype(int).tolist(),
        **_course(heap.course),
        "sites": list(map(_site, sites)),
    }


def _site(site: Site) -> Document:
    return {
        "function": site.at.function.name,
        "title": site.at.function.title,
        "file": site.at.function.file,
        "line": site.at.line,
        "allocated_bytes": site.allocated,
        "retained_bytes": site.retained,
        "peak_bytes": site.peak,
        **_course(site.course),
        "unsure": site.unsure,
    }


def _course(course: Course | None) -> Document:
    return {
        "trend": course and course.trend,
        "bytes_per_second": course and round(course.bytes_per_second),
    }
