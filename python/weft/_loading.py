"""The environment that libfabric is loaded in. The program's own is put back afterwards."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager


@contextmanager
def _environment(**variables: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def keeping_signal_handlers() -> AbstractContextManager[None]:
    """libfabric may link the PSM libraries, which otherwise take over SIGINT as they load."""
    return _environment(IPATH_NO_BACKTRACE="1", HFI_NO_BACKTRACE="1")


def finding_plugin(system_folder: str) -> AbstractContextManager[None]:
    """Setting the path hides the system's plug-ins, unless it names their folder too.

    Of two plug-ins with the same name and version, libfabric keeps the first.
    """
    own = os.path.dirname(os.path.abspath(__file__))
    chosen = os.environ.get("FI_PROVIDER_PATH")
    folders = (chosen, own) if chosen else (own, system_folder)
    return _environment(FI_PROVIDER_PATH=":".join(folders))
