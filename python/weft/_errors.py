"""The exceptions."""

import builtins
import errno

# libfabric shares the system's error numbers, and has its own from 256 on.
_NAMES = {**errno.errorcode, **dict(enumerate(
    ("EOTHER", "ETOOSMALL", "EOPBADSTATE", "EAVAIL", "EBADFLAGS", "ENOEQ", "EDOMAIN", "ENOCQ",
     "ECRC", "ETRUNC", "ENOKEY", "ENOAV", "EOVERRUN", "ENORX"), start=256))}


class Error(OSError):
    """A failure in libfabric. `errno` is its error number, and `strerror` gives the cause."""

    __module__ = "weft"

    @property
    def name(self) -> str:
        """libfabric's name for the error, such as "FI_ETRUNC"."""
        return "FI_" + _NAMES.get(self.errno, "EOTHER")

    def __str__(self) -> str:
        return f"[{self.name}] {self.strerror}" if self.strerror else super().__str__()


class TimeoutError(Error, builtins.TimeoutError):
    """A wait ran out of time."""

    __module__ = "weft"


class ClosedError(Error):
    """An object was used after it was closed, or was closed during a wait."""

    __module__ = "weft"
