"""Awaiting requests in asyncio, through the wait descriptor of their endpoint's CQ."""

import asyncio
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from weft._errors import Error
from weft._native import Endpoint, Request, Watch

_T = TypeVar("_T")


class _Watcher:
    """Wakes the tasks of one loop that await the requests of one endpoint."""

    def __init__(self, loop: asyncio.AbstractEventLoop, endpoint: Endpoint) -> None:
        self._loop = loop
        self._key = (loop, endpoint)
        self._watch = Watch(endpoint)
        self._waiting: dict[asyncio.Future[None], Request[Any]] = {}
        self._next_look: asyncio.Handle | None = None
        for descriptor in self._watch.descriptors():
            loop.add_reader(descriptor, self._look_soon)
        _watchers[self._key] = self

    async def until_settled(self, request: Request[Any]) -> None:
        future = self._loop.create_future()
        self._waiting[future] = request
        self._look_soon()
        try:
            await future
        finally:
            del self._waiting[future]
            if not self._waiting:
                self._stop()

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
        for future, request in self._waiting.items():
            if future.done():
                continue
            if request._settled:
                future.set_result(None)
            elif failure:
                future.set_exception(failure)

    def _stop(self) -> None:
        _watchers.pop(self._key, None)
        if self._next_look is not None:
            self._next_look.cancel()
        for descriptor in self._watch.descriptors():
            self._loop.remove_reader(descriptor)
        del self._watch  # closes the descriptors, even if a traceback keeps this object


# A watcher is kept by its loop, so one that is closed with tasks pending leaves nothing here.
_watchers: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, Endpoint], _Watcher]
_watchers = WeakValueDictionary()


async def result_of(request: Request[_T]) -> _T:
    """Cancelling the task closes the request, as it would cancel a future."""
    if not request.done():
        key = (asyncio.get_running_loop(), request._endpoint)
        try:
            await (_watchers.get(key) or _Watcher(*key)).until_settled(request)
        except asyncio.CancelledError:
            request.close()
            raise
    return request.wait()
