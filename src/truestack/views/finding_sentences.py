"""The words for each finding, as templates that the page fills in too.

A message is a series of sentences. Each is the first of its templates whose arguments the finding
has, and is left out if there is none. In `{argument:style}`, the style is a key of `_styles` in
finding_wording.py, and for `SENTENCES` also of `STYLES` in web/src/views/FindingCard.tsx.
"""


class Cure(list[str]):
    """The sentence that says what usually helps."""


_LOOK = ["Look at {place:place}."]
_ORIGIN = ["{origin:name} sets off the most: {origin_weight:amount}."]
_DEOPT_COST = [
    "That cost about {weight:amount}. All {sites:number} deopt sites cost {sites_weight:share}.",
    "That cost about {weight:amount}, {weight:share}.",
]
_LOST_CODE = "lost its optimized code {count:times} ({reason:text})."
_SHAPES = ["{shapes:text}"]
_DEOPT = [_DEOPT_COST, _SHAPES, Cure(["{explanation:text}"])]
_RESTS = ["That rests on {unsure:text} frames."]
_FINDING = "{function:name} spends {weight:amount}, {weight:share},"

SENTENCES: dict[str, list[list[str]]] = {
    "hottest": [
        ["{function:name} is the hottest code, with {weight:share}."],
        ["It spends {callee_weight:part} of that in {callee:name}."],
        _LOOK,
    ],
    "garbage-collection": [
        ["Garbage collection takes {weight:share}."],
        _ORIGIN,
        Cure(["Make fewer objects, or give Node more room for them with --max-semi-space-size."]),
    ],
    "compiling": [
        ["Compiling takes {weight:share}."],
        _ORIGIN,
        Cure(
            [
                "Most is optimizing {background:text}, which ends as a process warms up:"
                " mend any deopt loop, or keep it running.",
                "Mend any deopt loop; else load less code, or cache it with NODE_COMPILE_CACHE.",
            ]
        ),
    ],
    "never-optimized": [
        [
            "{function:name} takes {weight:share} and was never optimized:"
            " it ran mostly in {tier:text}."
        ],
        _LOOK,
        Cure(["Split it if it is very long, and define it once if it is made anew for each use."]),
    ],
    "deopt-loop": [["{function:name} is in a deopt loop: it " + _LOST_CODE], *_DEOPT],
    "deopt-cost": [["{function:name} " + _LOST_CODE], *_DEOPT],
    "megamorphic": [
        [
            _FINDING + " in megamorphic access by {by:text}, most at {place:place}.",
            _FINDING + " in megamorphic access by {by:text}.",
            _FINDING + " in megamorphic property access, most at {place:place}.",
            _FINDING + " in megamorphic property access.",
        ],
        _RESTS,
        _SHAPES,
        Cure(
            [
                "Where {by:text} varies, use a Map; or give these objects one shape.",
                "Give these objects the same properties in the same order, or four shapes at most.",
            ]
        ),
    ],
    "regexp": [
        [
            _FINDING + " in the backtracking pattern {pattern:name} at {place:place}.",
            _FINDING + " in the backtracking pattern {pattern:name}.",
        ],
        _RESTS,
        Cure(["{ambiguity:text}"]),
    ],
}

_UNSURE = ["That rests on unsure frames.{unsure:nothing}"]
_STALLED = "The event loop stalled {count:stalls} {longest_ns:time}"

# The page gets these findings in words, so their styles are known only to Python.
WAIT_SENTENCES: dict[str, list[list[str]]] = {
    "starved": [
        [
            "The thread {thread:text} was starved of CPU:",
            "The main thread was starved of CPU:",
        ],
        ["it was ready to run but queued for {weight:time}, {weight:wall}."],
        [
            "Its cgroup is limited to {cpus:cpus}, and was throttled for {throttled_ns:time}.",
            "Other work had the CPUs.",
        ],
        Cure(
            [
                "Raise that limit, or use less CPU.{cpus:nothing}",
                "Give it more of them, or run less beside it.",
            ]
        ),
    ],
    "sync-call": [
        [
            "{function:name} blocks the event loop in {callee:name} for {weight:time},"
            " {weight:wall}.",
            "{function:name} blocks the event loop for {weight:time}, {weight:wall}.",
        ],
        _UNSURE,
        [
            "It does so inside {route:text}, and every other request waits.",
            "It does so inside a request, and every other request waits.{in_request:nothing}",
        ],
        Cure(["Make the call at {place:place} asynchronous.", "Make that call asynchronous."]),
    ],
    "stall": [
        [
            _STALLED + ", in {culprit:name} under {caller:name}.",
            _STALLED + ", in {culprit:name}.",
            _STALLED + ", in {callee:name}.",
            _STALLED + ", with no one function to blame.",
        ],
        _UNSURE,
        [
            "It began with {cause:cause}, and served {route:text}.",
            "It began with {cause:cause}.",
            "It served {route:text}.",
        ],
        ["It was mostly {collection:collection}.", "It was mostly {mostly:activity}."],
        Cure(
            [
                "Keep fewer objects alive, so that a collection is shorter.{collection:nothing}",
                "Make the call at {place:place} asynchronous.{blocked:nothing}",
                "Split the work at {place:place} over several turns, or move it to a worker.",
                "Split that work over several turns, or move it to a worker.",
            ]
        ),
    ],
    "serial-awaits": [
        [
            "{function:name} awaits {turns:times} in a row, in a loop of {route:text}.",
            "{function:name} awaits {turns:times} in a row, in a loop.",
        ],
        [
            "The turns after the first add {each_ns:time} each time, {weight:time} in all.",
            "The turns after the first add {weight:time}.",
        ],
        Cure(["Ask for all at once, or start them together."]),
        _LOOK,
    ],
}

_MADE_BY = [
    "It is called by {caller:name}, for {route:text}.",
    "It is called by {caller:name}.",
    "It is for {route:text}.",
]
_OUTSIDE = ["These are the contents of buffers, outside the heap.{outside_heap:nothing}"]
_GREW = "grew from {start_bytes:bytes} to {peak_bytes:bytes} in {duration_ns:time}."
_LEAKS = "{function:name} seems to leak {bytes_per_second:rate}"
_GAIN = " by {bytes:bytes} from {start_ns:moment} to {end_ns:moment}."
_WASTED = "makes {bytes_per_second:rate} of garbage"

# These too come to the page in words.
MEMORY_SENTENCES: dict[str, list[list[str]]] = {
    "leak": [
        [
            "The heap seems to leak {bytes_per_second:rate}:{whole_heap:nothing}",
            "Buffers that Node filled seem to leak {bytes_per_second:rate}:{native:nothing}",
            _LEAKS + " at {place:place}:",
            _LEAKS + ":",
        ],
        [
            "what stays alive grew in steps, as one array or Map does,"
            + _GAIN
            + "{in_steps:nothing}",
            "what stays alive grew steadily," + _GAIN,
        ],
        ["No one line accounts for that.{whole_heap:nothing}"],
        [
            "Of late, Node's own buffers gained the most.{whole_heap:nothing}{native:nothing}",
            "Of late, {function:name} gained the most, at {place:place}.{whole_heap:nothing}",
            "Of late, {function:name} gained the most.{whole_heap:nothing}",
        ],
        [
            "No JavaScript made them: such buffers hold what was read from a socket or a pipe, as"
            " the bodies of requests do. Look for code that keeps a stream's chunks, or slices of"
            " them, such as a 'data' listener.{native:nothing}",
            *_OUTSIDE,
        ],
        _MADE_BY,
        _UNSURE,
        ["The heap was not read in the last {unread_ns:time}, so that may have stopped."],
        Cure(["Bound the cache or list that keeps them, or remove them when they are done with."]),
    ],
    "garbage": [
        ["{function:name} " + _WASTED + " at {place:place}:", "{function:name} " + _WASTED + ":"],
        ["{bytes:bytes}, {weight:of_all} of all that was allocated."],
        _OUTSIDE,
        _MADE_BY,
        _UNSURE,
        Cure(["Reuse these objects, or do without the copies."]),
    ],
    "memory-growth": [
        [
            "A heap in use in {process:text}{heap:nothing} " + _GREW,
            "The heap in use{heap:nothing} " + _GREW,
            "The resident memory of {process:text} " + _GREW,
            "Resident memory " + _GREW,
        ],
        [
            "That may be a leak, but too few full collections came to tell what stays alive."
            " Record for longer, or let the program exit.{unread:nothing}"
        ],
        Cure(
            [
                "record {advice:text} shows which lines keep it.",
                "Look for a cache or a list that only grows.",
            ]
        ),
    ],
}
