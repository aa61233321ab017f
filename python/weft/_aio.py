"""Watching requests from an asyncio loop, through the wait descriptor of their endpoint's CQ."""

import asyncio
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from weft._errors import Error
from weft._native import HEARTBEAT, Endpoint, Request, Watch

# It is called once: when its request has a result or is closed, or with the failure of the CQ.
Listener = Callable[[Error | None], None]


class _Watcher:
    """Serves the listeners that one loop has for the requests of one endpoint."""

    def __init__(self, loop: asyncio.AbstractEventLoop, endpoint: Endpoint) -> None:
        self._loop = loop
        self._key = (loop, endpoint)
        self._watch = Watch(endpoint)
        self._waiting: dict[Listener, Request[Any]] = {}
        self._next_look: asyncio.Handle | None = None
        for descriptor in self._watch.descriptors():
            loop.add_reader(descriptor, self._look_soon)
        self._next_beat = loop.call_later(HEARTBEAT, self._beat)
        _watchers[self._key] = self

    def add(self, request: Request[Any], listener: Listener) -> None:
        self._waiting[listener] = request
        self._look_soon()

    def remove(self, listener: Listener) -> None:
        if self._waiting.pop(listener, None) is not None and not self._waiting:
            self._stop()

    def _beat(self) -> None:
        """A dead peer shows on no descriptor until a look has tried to reach it."""
        self._next_beat = self._loop.call_later(HEARTBEAT, self._beat)
        self._look_soon()

    def _look_soon(self) -> None:
        if self._next_look is None:
            self._next_look = self._loop.call_soon(self._look)

    def _look(self) -> None:
        self._next_look = None
        failure = None
        try:
            if not self._watch.arm():
                self._look_soon()
        except Error as error:
            failure = error
        for listener, request in list(self._waiting.items()):
            if (settled := request._settled) or failure:
                self.remove(listener)
                listener(None if settled else failure)

    def _stop(self) -> None:
        _watchers.pop(self._key, None)
        self._next_beat.cancel()
        if self._next_look is not None:
            self._next_look.cancel()
        for descriptor in self._watch.descriptors():
            self._loop.remove_reader(descriptor)
        del self._watch  # closes the descriptors, even if a traceback keeps this object


# A watcher is kept by its loop, so one that is closed with tasks pending leaves nothing here.
_watchers: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, Endpoint], _Watcher]
_watchers = WeakValueDictionary()


def listen(loop: asyncio.AbstractEventLoop, request: Request[Any], listener: Listener) -> None:
    if request._settled:
        listener(None)
    else:
        key = (loop, request._endpoint)
        (_watchers.get(key) or _Watcher(*key)).add(request, listener)


def forget(loop: asyncio.AbstractEventLoop, request: Request[Any], listener: Listener) -> None:
    if watcher := _watchers.get((loop, request._endpoint)):
        watcher.remove(listener)
