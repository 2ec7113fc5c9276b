"""Makes samples of the waits that agents/native/await_hook.c has timed."""

from itertools import compress

import numpy as np

from truestack.model.metrics import Metric
from truestack.model.profile import SAMPLE, End
from truestack.pipeline.hooks.await_chains import Chains
from truestack.pipeline.hooks.contexts import Context, Contexts
from truestack.pipeline.hooks.isolate import Isolate, Reading, Window
from truestack.pipeline.hooks.ring import RECORD, Kind


class AwaitedTime:
    """A wait is in the window in which it ended, and may begin before that."""

    def __init__(self, isolate: Isolate, chains: Chains, contexts: Contexts) -> None:
        self._isolate, self._chains, self._contexts = isolate, chains, contexts
        self._waits = [np.zeros(0, RECORD)]
        # One for each wait.
        self._in_contexts: list[Context | None] = []

    @property
    def chains_in_use(self) -> list[int]:
        chains: list[int] = np.unique(np.concatenate(self._waits)["a"]).tolist()
        return chains

    def take(self, reading: Reading) -> None:
        if len(waits := reading.records.of(Kind.WAIT)):
            self._waits.append(waits)
            self._in_contexts += self._contexts.find_all(waits["c"])

    def amend(self, window: Window) -> None:
        waits = np.concatenate(self._waits)
        is_named = waits["a"] <= self._chains.named_up_to
        waits, self._waits = waits[is_named], [waits[~is_named]]
        contexts = list(compress(self._in_contexts, is_named))
        self._in_contexts = list(compress(self._in_contexts, ~is_named))
        # Node's own awaits, such as its loader's for a whole module, would count time twice.
        chains = [x for x in np.unique(waits["a"]).tolist() if not self._chains.is_nodes_own(x)]
        is_shown = np.isin(waits["a"], chains)
        if not len(waits := waits[is_shown]):
            return
        stacks = np.array(self._chains.stacks(window.builder, chains), np.int32)
        samples = np.zeros(len(waits), SAMPLE)
        samples["time_ns"], samples["value"] = waits["time"], waits["wide"]
        samples["count"], samples["stack"] = waits["b"], stacks[np.searchsorted(chains, waits["a"])]
        samples["metric"], samples["end"] = Metric.AWAITED, End.ROOT
        samples["thread"] = window.thread(self._isolate.process, self._isolate.tid)
        self._contexts.label_waits(window.builder, samples, list(compress(contexts, is_shown)))
        window.builder.add_samples(samples)
