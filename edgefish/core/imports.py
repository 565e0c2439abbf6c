"""Large imports, which make lasting objects that the garbage collector would search over and over."""

import gc
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from edgefish.core.errors import needs_extra


@contextmanager
def importing(library: str) -> Iterator[None]:
    """For a block of imports that brings in `library`. It does nothing once that is loaded."""
    with ExitStack() as afterwards:
        if library not in sys.modules and gc.isenabled() and not gc.get_freeze_count():
            gc.disable()
            afterwards.callback(gc.enable)
            afterwards.callback(gc.unfreeze)  # after a freeze, this leaves every object old without a search
            afterwards.callback(gc.freeze)
        yield


@contextmanager
def importing_torch(purpose: str) -> Iterator[None]:
    with needs_extra("train", purpose), importing("torch"):
        yield
