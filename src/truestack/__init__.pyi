from truestack.api import Profile, load, record
from truestack.errors import TruestackError

__version__: str
__all__ = ["Profile", "TruestackError", "load", "record"]
