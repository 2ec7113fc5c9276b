# Decides which outer frames a cut stack gets, if any.
#
# A *witness* is a walk of the same thread that reached the root: a neighbouring sample, or one of
# the live stack. It must overlap the cut walk, but that proves nothing: two callers with frames of
# one size leave the same addresses below them. So time decides. The witnesses before and after
# each cut sample show how often the thread's outer frames *switch* under an unchanged overlap.
# That rate and their distances give the chance that a join is wrong, and each thread has an
# allowance of such chances.

cdef enum:
    MOST_WAITING = 256
    MOST_LINKS_HELD = 1 << 20
    # A thread's whole samples are kept as witnesses for this long after a cut one.
    DEEP_FOR_NS = 1_000_000_000

# Each join adds this to the allowance, so it bounds the expected share of wrong ones.
cdef double ALLOWED_RISK = 0.007, LARGEST_ALLOWANCE = 0.25, LARGEST_RISK = 0.125
# One switch in this time is assumed before any is seen.
cdef double ASSUMED_SECONDS = 0.05
# Witnesses that are far apart can miss a switch and its return, so they vouch for no longer.
cdef double LONGEST_VOUCHED = 0.01
cdef double REMEMBERED_SECONDS = 1

cdef struct Switching:
    # Pairs of witnesses, those of them that differed, and the time between them all.
    double pairs, switches, seconds


@cython.final
cdef class CutSample:
    cdef Trail trail
    # How many of the trail's frames a witness must share, and the frame that follows them.
    cdef int overlap
    cdef int32_t last
    # How many of them stay unmarked in a joined stack.
    cdef int unmarked
    # The thread's running time since its last sample.
    cdef int64_t step_ns
    cdef Trail before
    # The answer: a witness, and the first of its frames that is taken.
    cdef Trail outer
    cdef int seam
    # Where its `WalkedSample` is.
    cdef object chunk
    cdef Py_ssize_t place


@cython.final
cdef class DeepThread:
    """What is known of a thread that has had a cut sample in this window."""

    # Of its latest sample, and of its latest cut one.
    cdef int64_t time, ran_ns, step_ns, cut_at
    # The latest witnesses on either side of `time`. Only a live one can be ahead.
    cdef Trail behind, ahead
    # The read that was walked last, and what that gave.
    cdef object read
    cdef Trail of_read
    cdef list waiting
    cdef Switching[<int>LIKENESSES] switching
    cdef double allowance

    def __init__(self, int64_t time):
        self.time, self.waiting = time, []

    cdef bint move_to(self, int64_t time, int64_t weight_ns) except -1:
        """False for a sample that comes out of order."""
        if time < self.time:
            return False
        # A thread that does not run changes nothing. Where samples have no weight, it may have run.
        self.step_ns = min(time - self.time, weight_ns) if weight_ns > 0 else time - self.time
        if self.ahead is not None and self.ahead.time < time:
            self.behind, self.ahead = self.ahead, None
            self.behind.ran_ns = self.ran_ns
        self.time = time
        self.ran_ns += self.step_ns
        return True

    cdef Py_ssize_t links_held(self):
        cdef Py_ssize_t held = 0
        cdef CutSample sample
        for sample in self.waiting:
            held += sample.trail.count + (0 if sample.before is None else sample.before.count)
        held += 0 if self.behind is None else self.behind.count
        return held + (0 if self.of_read is None else 2 * self.of_read.count)

    cdef wait(self, CutSample sample):
        sample.before, sample.step_ns, self.cut_at = self.behind, self.step_ns, self.time
        self.waiting.append(sample)
        if self.behind is not None:
            self.behind = self.behind.under(sample.trail, sample.overlap)

    cdef list settle(self, Trail after):
        """Answers the samples that were waiting for their next witness. There may be none."""
        cdef list settled = self.waiting
        cdef CutSample sample
        self.waiting = []
        for sample in reversed(settled):
            self.choose(sample, after)
            if after is not None and sample is not settled[0]:
                after = after.under(sample.trail, sample.overlap)
        return settled

    cdef choose(self, CutSample sample, Trail after):
        cdef Trail before = sample.before
        cdef double since = distance(before, sample.trail), until = distance(sample.trail, after)
        cdef double risk, rate, least_risk
        cdef int likeness, in_before, in_after
        cdef bint takes_after, differ
        least_risk = min(self.allowance + ALLOWED_RISK, LARGEST_RISK)
        for likeness in range(<int>LIKENESSES):
            in_before = seam_in(before, sample, <Likeness>likeness)
            in_after = seam_in(after, sample, <Likeness>likeness)
            if not (in_before or in_after):
                continue
            takes_after = in_after and (not in_before or until <= since)
            rate = rate_of(&self.switching[likeness])
            risk = rate * (until if takes_after else since)
            if in_before and in_after:
                differ = before.links[in_before - 1].path != after.links[in_after - 1].path
                observe(&self.switching[likeness], differ, since + until, 1e-9 * sample.step_ns)
                if differ:  # it switched on one side of the sample or the other
                    risk = max(risk, min(since, until) / (since + until))
                else:  # it would have had to switch on both sides
                    risk *= min(rate * max(since, until), 1.0)
            if risk <= least_risk:
                least_risk = risk
                sample.outer = after if takes_after else before
                sample.seam = in_after if takes_after else in_before
        if sample.outer is not None:
            self.allowance = min(self.allowance + ALLOWED_RISK - least_risk, LARGEST_ALLOWANCE)


cdef inline int seam_in(Trail witness, CutSample sample, Likeness likeness) noexcept:
    cdef int seam = 0 if witness is None else witness.find(sample.trail, sample.overlap, likeness)
    return seam if seam and sample.trail.count + witness.count - seam <= MOST_FRAMES else 0


cdef inline double distance(Trail earlier, Trail later) noexcept:
    """For how many seconds the thread may have run between them. Never 0."""
    if earlier is None or later is None:
        return 1
    return 1e-9 * max(min(later.time - earlier.time, later.ran_ns - earlier.ran_ns), 1)


cdef inline double rate_of(const Switching* seen) noexcept:
    """Per second. Two callers that switch very often differ in only half of the pairs."""
    cdef double saturation = min(2 * seen.switches / (seen.pairs + 2), 0.9)
    return (seen.switches + 1) / (seen.seconds + ASSUMED_SECONDS) / (1 - saturation * saturation)


cdef void observe(Switching* seen, bint differ, double apart, double step) noexcept:
    # All the samples between two witnesses make one observation.
    cdef double share = min(step / apart, 1.0)
    seen.pairs += share
    seen.switches += share * differ
    seen.seconds += share * min(apart, LONGEST_VOUCHED)
    if seen.seconds > REMEMBERED_SECONDS:
        seen[0] = Switching(seen.pairs / 2, seen.switches / 2, seen.seconds / 2)
