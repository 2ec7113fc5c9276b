"""Reads all that the promise hook of one isolate tells."""

from truestack.pipeline.hooks import hook_reasons
from truestack.pipeline.hooks.async_callers import AsyncCallers
from truestack.pipeline.hooks.await_chains import Chains
from truestack.pipeline.hooks.awaited_time import AwaitedTime
from truestack.pipeline.hooks.contexts import Contexts
from truestack.pipeline.hooks.isolate import Isolate, Reading, Window
from truestack.pipeline.hooks.pool_work import PoolWork
from truestack.pipeline.hooks.ring import Kind


class Awaits:
    def __init__(self, isolate: Isolate, contexts: Contexts) -> None:
        self._chains = Chains(isolate.process)
        self._parts = (
            AsyncCallers(isolate, self._chains),
            AwaitedTime(isolate, self._chains, contexts),
            PoolWork(isolate, self._chains, contexts),
        )
        self._has_given_up = False

    def take(self, reading: Reading) -> None:
        self._has_given_up |= bool(len(reading.records.of(Kind.AWAITS_UNKNOWN)))
        self._chains.take(reading.records)
        for part in self._parts:
            part.take(reading)

    def amend(self, window: Window) -> None:
        if self._has_given_up:
            window.builder.warn(hook_reasons.AWAITS_UNKNOWN)
            return
        for part in self._parts:
            part.amend(window)
        self._chains.forget_all_but(chain for part in self._parts for chain in part.chains_in_use)
