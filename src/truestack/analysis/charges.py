"""Whom each sample is charged to: a function, a package, and the module that was loading."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import sample_amounts
from truestack.analysis.beneficiaries import LOADER, is_users, with_beneficiaries
from truestack.analysis.doubts import unsure_nodes
from truestack.analysis.hotspots import USER_OWNERS, holders
from truestack.analysis.nodes import (
    NO_NODE,
    innermost,
    leaves_of,
    lookup,
    node_roles,
    nodes_where,
    of_nodes,
)
from truestack.analysis.overhead import profiler_samples
from truestack.analysis.summing import summed
from truestack.model.adoption import is_evaluated, with_adopted
from truestack.model.frames import TRUNCATED, Function, Kind, Owner
from truestack.model.packages import package_of
from truestack.model.passes import nearest
from truestack.model.profile import Profile
from truestack.model.traits import Role


class Charges:
    """Columns with an entry for each of `profile`'s samples, where `NO_NODE` stands for none.

    That profile has the samples of the given one, which is not folded; with `in_order`, one for
    one. Its stacks end in their beneficiaries, so they must not be shown.
    """

    def __init__(self, profile: Profile, *, internals: bool = False, in_order: bool = False):
        self._given_nodes = len(profile.stack_parent)
        if not internals:
            # Only here, since deopts name such functions too, and have no callers to go by.
            profile = with_adopted(profile, is_evaluated, (Owner.DEPENDENCY,))
            profile = with_beneficiaries(profile)
        held = holders(profile if in_order else summed(profile), internals=internals)
        self.profile = profile = held.profile
        self.amounts, self.leaves = sample_amounts(profile), leaves_of(profile)
        # For each node, an index in `functions`.
        self.functions, self.labels = held.functions, held.labels
        loader = innermost(profile, LOADER.function.__eq__)[self.leaves]
        self.holder = np.where(loader == NO_NODE, held.holder, loader)
        self.callee = np.where(held.callee > self.holder, held.callee, NO_NODE)

        of_function = list(map(package_of, profile.functions))
        self.packages = [name for name in dict.fromkeys(of_function) if name is not None]
        numbers = {name: number for number, name in enumerate(self.packages)}
        # For each node, an index in `packages`.
        self.node_package = of_nodes(
            profile, np.array([numbers.get(name or "", NO_NODE) for name in of_function], np.int32)
        )
        self._is_programs = ~profiler_samples(profile) & (loader == NO_NODE)

    @cached_property
    def users(self) -> NDArray[np.int32]:
        """For each node, the innermost that is the program's own or a package's."""
        return innermost(self.profile, is_users)

    @cached_property
    def package(self) -> NDArray[np.int32]:
        """An index in `packages`."""
        return lookup(self.node_package, self._of_samples(self.users))

    @cached_property
    def is_unsure(self) -> NDArray[np.bool_]:
        """Whether a frame from the holder's inwards is unsure, so that it may be another's."""
        doubted = nearest(self.profile.stack_parent, unsure_nodes(self.profile))
        found: NDArray[np.bool_] = doubted[self.leaves] >= self.holder
        return found

    @cached_property
    def is_package_unsure(self) -> NDArray[np.bool_]:
        """The same for `package`. What WebAssembly may have inlined is of its own package."""
        unsure = unsure_nodes(self.profile)
        unsure = unsure & ~nodes_where(self.profile, lambda function: function.kind is Kind.WASM)
        doubted = nearest(self.profile.stack_parent, unsure)
        found: NDArray[np.bool_] = (doubted >= self.users)[self.leaves]
        return found

    @cached_property
    def own_caller(self) -> NDArray[np.int32]:
        """The innermost of the program's own functions, as an index in `functions`."""
        own = innermost(self.profile, lambda function: function.owner is Owner.OWN)
        return lookup(self.labels, own[self.leaves])

    @cached_property
    def top_levels(self) -> NDArray[np.bool_]:
        """For each node."""
        is_users_own = nodes_where(self.profile, lambda function: function.owner in USER_OWNERS)
        found: NDArray[np.bool_] = is_users_own & (node_roles(self.profile) == Role.TOP_LEVEL)
        return found

    @cached_property
    def loading(self) -> NDArray[np.int32]:
        """The node of the innermost module that was being loaded."""
        modules = nearest(self.profile.stack_parent, self.top_levels)
        return self._of_samples(np.where(lookup(self._programs, modules, True), NO_NODE, modules))

    @cached_property
    def loading_package(self) -> NDArray[np.int32]:
        return lookup(self.node_package, self.loading)

    @cached_property
    def _programs(self) -> NDArray[np.bool_]:
        """The top levels that are the program itself, whose running is no loading.

        Beside the entry, those are the modules of its package that it runs, as `tsc` does.
        """
        profile, parents, roles = self.profile, self.profile.stack_parent, node_roles(self.profile)
        unknown = (roles == Role.LINKS_MODULES) | nodes_where(profile, TRUNCATED.function.__eq__)
        is_entry = nearest(parents, unknown) == NO_NODE
        is_entry |= nodes_where(profile, self._is_in_command)
        importers = lookup(self.users, parents)
        is_entry &= self.top_levels & (importers == NO_NODE)
        package = self.node_package
        passes_on = self.top_levels & (package != NO_NODE) & (package == lookup(package, importers))
        is_user = self.users == np.arange(len(parents))
        first = nearest(parents, is_user & ~passes_on)
        found: NDArray[np.bool_] = lookup(is_entry, first, False) & self.top_levels
        # Reading and compiling them is.
        found[self._given_nodes :] = False
        return found

    def _is_in_command(self, function: Function) -> bool:
        return (function.file or "").endswith(self._command_paths)

    @cached_property
    def _command_paths(self) -> tuple[str, ...]:
        return tuple(f"/{word.lstrip('./')}" for word in self.profile.run.command)

    def _of_samples(self, of_node: NDArray[np.int32]) -> NDArray[np.int32]:
        return np.where(self._is_programs, of_node[self.leaves], np.int32(NO_NODE))
