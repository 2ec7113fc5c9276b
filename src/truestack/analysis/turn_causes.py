"""What began the turn of an event loop in which a stack was seen."""

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.nodes import NO_NODE, lookup, of_nodes
from truestack.analysis.sharing import per_profile
from truestack.model.passes import nearest
from truestack.model.profile import Profile
from truestack.model.traits import TurnCause

CAUSES = list(TurnCause)
NO_CAUSE = -1
# While a program loads its code, nobody is waiting for its loop yet.
LOADING = (TurnCause.START_UP, TurnCause.IMPORT)


@per_profile
def node_causes(profile: Profile) -> NDArray[np.int8]:
    """For each node, an index in `CAUSES` or `NO_CAUSE`: the outermost that its frames name.

    Requests and messages arrive by I/O, so that gives way to any other cause.
    """
    named = map(profile.traits.turn_cause, profile.functions)
    of_function = [NO_CAUSE if cause is None else CAUSES.index(cause) for cause in named]
    own, parents = of_nodes(profile, np.array(of_function, np.int8)), profile.stack_parent
    io = CAUSES.index(TurnCause.IO)
    specific = (own != NO_CAUSE) & (own != io)
    is_first = specific & (lookup(nearest(parents, specific), parents) == NO_NODE)
    first = nearest(parents, is_first)
    deciding = np.where(first == NO_NODE, nearest(parents, own == io), first)
    return lookup(own, deciding, NO_CAUSE)
