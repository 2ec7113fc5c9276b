"""How a recording reaches into Python processes: through their environment."""

import os

# Goes first in PYTHONPATH. It holds one module, which takes the folder out of sys.path again.
SITE_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "python_site")
# Names the folder for jitdumps of Numba's code. Without it they are kept in memory.
NUMBA_DUMPS_VARIABLE = "TRUESTACK_NUMBA_DUMPS"
