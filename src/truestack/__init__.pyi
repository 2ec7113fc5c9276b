from truestack.api import Profile, load, record, stacks
from truestack.errors import TruestackError

__version__: str
__all__ = ["Profile", "TruestackError", "load", "record", "stacks"]
