"""Makes samples of the waits that agents/native/await_hook.c has timed."""

import numpy as np

from truestack.model.metrics import Metric
from truestack.model.profile import SAMPLE, End
from truestack.pipeline.hooks.await_chains import Chains
from truestack.pipeline.hooks.isolate import Isolate, Reading, Window
from truestack.pipeline.hooks.ring import RECORD, Kind


class AwaitedTime:
    """A wait is in the window in which it ended, and may begin before that."""

    def __init__(self, isolate: Isolate, chains: Chains) -> None:
        self._isolate, self._chains = isolate, chains
        self._waits = [np.zeros(0, RECORD)]

    @property
    def chains_in_use(self) -> list[int]:
        chains: list[int] = np.unique(np.concatenate(self._waits)["a"]).tolist()
        return chains

    def take(self, reading: Reading) -> None:
        if len(waits := reading.records.of(Kind.WAIT)):
            self._waits.append(waits)

    def amend(self, window: Window) -> None:
        waits = np.concatenate(self._waits)
        is_named = waits["a"] <= self._chains.named_up_to
        waits, self._waits = waits[is_named], [waits[~is_named]]
        # Node's own awaits, such as its loader's for a whole module, would count time twice.
        chains = [x for x in np.unique(waits["a"]).tolist() if not self._chains.is_nodes_own(x)]
        if not len(waits := waits[np.isin(waits["a"], chains)]):
            return
        stacks = np.array(self._chains.stacks(window.builder, chains), np.int32)
        samples = np.zeros(len(waits), SAMPLE)
        samples["time_ns"], samples["value"] = waits["time"], waits["wide"]
        samples["count"], samples["stack"] = waits["b"], stacks[np.searchsorted(chains, waits["a"])]
        samples["metric"], samples["end"] = Metric.AWAITED, End.ROOT
        samples["thread"] = window.thread(self._isolate.process, self._isolate.tid)
        window.builder.add_samples(samples)
