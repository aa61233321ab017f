"""What a receive returns."""

from typing import NamedTuple


class Received(NamedTuple):
    """A message's length in bytes, its tag, and its sender: None if that has not been added."""

    size: int
    tag: int
    peer: int | None


class Message(NamedTuple):
    """The same, with the message itself in place of its length."""

    data: bytes
    tag: int
    peer: int | None


Received.__module__ = Message.__module__ = "weft"
