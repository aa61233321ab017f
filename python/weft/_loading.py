"""The environment that libfabric's library is loaded in."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def keeping_signal_handlers() -> Iterator[None]:
    """libfabric may link the PSM libraries, which otherwise take over SIGINT as they load."""
    added = {"IPATH_NO_BACKTRACE", "HFI_NO_BACKTRACE"} - set(os.environ)
    os.environ.update(dict.fromkeys(added, "1"))
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
