"""A request as an asyncio future.

A task around a request would take its message as soon as that came, and the message would be lost
if nobody then asked the task, as when a gather() is cancelled halfway. So the request is the future
itself, and a receive can be cancelled until the program, and not just asyncio, has seen its end.
"""

import asyncio
import contextvars
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from weft import _aio
from weft._errors import Error
from weft._native import Request

_T = TypeVar("_T")
_Callback = Callable[[Request[Any]], object]


class _Subscription(NamedTuple):
    callback: _Callback
    loop: asyncio.AbstractEventLoop


class _Wakeup(asyncio.Future[None]):
    """What a task sleeps on. Cancelling the task cancels the request before anything else runs."""

    def __init__(self, request: Request[Any]) -> None:
        super().__init__()
        self._request = request

    def cancel(self, msg: Any = None) -> bool:
        self._request.cancel(msg)
        return super().cancel(msg)

    def ring(self, failure: Error | None) -> None:
        if not self.done():
            self.set_exception(failure) if failure else self.set_result(None)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _in_callback() -> bool:
    return _running_loop() is not None and asyncio.current_task() is None


def _take(request: Request[Any]) -> None:
    """Makes the result of a request that has one the program's."""
    with suppress(Error):
        request.wait()


def _is_from_asyncio(callback: _Callback) -> bool:
    module = getattr(getattr(callback, "func", callback), "__module__", None)
    return str(module).startswith("asyncio.")


def _hand_over(request: Request[Any], outer: asyncio.Future[Any], task: asyncio.Task[Any]) -> None:
    """Follows a callback of gather() or shield() that has passed the result on to `outer`.

    This runs just before the task that awaits `outer` wakes. If that task has been cancelled in
    between, it will not see the result. asyncio has no public way to tell either fact.
    """
    if not (outer.done() and getattr(task, "_must_cancel", False)):
        _take(request)
    elif hasattr(outer, "_children"):  # a gather() cancels its requests, and a shield() does not
        request.cancel()


class Future:
    """Request forwards asyncio.Future's methods to these, with itself as the first argument.

    A reference back to the request would keep a dropped receive posted until the collector ran.
    """

    def __init__(self) -> None:
        self._cancelled = False
        self._cancel_message: Any = None
        self._failure: Error | None = None  # of the CQ
        self._subscriptions: dict[_aio.Listener, _Subscription] = {}
        self._subscriber: asyncio.Task[Any] | None = None  # whom asyncio's last callback serves
        # asyncio calls get_loop() on a future that it is given, and may then ask if that is done.
        self._being_adopted = False

    @property
    def _asyncio_future_blocking(self) -> bool | None:
        """None means "no future". With no loop to belong to, asyncio makes a task of a request."""
        return False if _running_loop() else None

    def get_loop(self, request: Request[Any]) -> asyncio.AbstractEventLoop:
        loop = asyncio.get_running_loop()
        self._being_adopted = True
        return loop

    def __await__(self, request: Request[_T]) -> Generator[Any, None, _T]:
        if not request._poll():
            wakeup = _Wakeup(request)
            _aio.listen(wakeup.get_loop(), request, wakeup.ring)
            try:
                yield from wakeup
            finally:
                _aio.forget(wakeup.get_loop(), request, wakeup.ring)
        if self._cancelled:
            raise self._make_cancelled_error(request)
        return request.wait()

    def add_done_callback(self, request: Request[Any], callback: _Callback, /, *,
                          context: contextvars.Context | None = None) -> None:
        loop = asyncio.get_running_loop()
        context = contextvars.copy_context() if context is None else context

        def call() -> None:
            if request._settled and not _is_from_asyncio(callback):
                _take(request)
            callback(request)

        # It does not name itself, which would be a cycle that held the request.
        def listener(failure: Error | None) -> None:
            self._failure = failure
            self._subscriptions = {key: value for key, value in self._subscriptions.items()
                                   if value is not subscription}
            loop.call_soon(call, context=context)

        subscription = self._subscriptions[listener] = _Subscription(callback, loop)
        self._subscriber = asyncio.current_task() if _is_from_asyncio(callback) else None
        self._being_adopted = False
        _aio.listen(loop, request, listener)

    def remove_done_callback(self, request: Request[Any], callback: _Callback, /) -> int:
        found = [key for key, value in self._subscriptions.items() if value.callback == callback]
        for listener in found:
            _aio.forget(self._subscriptions.pop(listener).loop, request, listener)
        return len(found)

    def done(self, request: Request[Any]) -> bool:
        """While the running loop watches the request, it alone finds the end, as for any future."""
        being_adopted, self._being_adopted = self._being_adopted, False
        if request.closed or request._final or self._failure:
            return True
        loop = _running_loop()
        if any(value.loop is loop for value in self._subscriptions.values()) or not request._poll():
            return False
        if not (being_adopted or (self._subscriber and _in_callback())):
            _take(request)
        return True

    def cancel(self, request: Request[Any], msg: Any = None) -> bool:
        if request.closed or request._final:
            return False
        self._cancelled, self._cancel_message = True, msg
        request.close()
        return True

    def cancelled(self, request: Request[Any]) -> bool:
        return self._cancelled

    def result(self, request: Request[_T]) -> _T:
        self._require_result(request)
        task = self._subscriber
        outer = getattr(task, "_fut_waiter", None)
        if task and outer is not None and not outer.done() and _in_callback():
            outer.get_loop().call_soon(_hand_over, request, outer, task)
            return request._preview()
        return request.wait()

    def exception(self, request: Request[Any]) -> BaseException | None:
        try:
            self._require_result(request)
            if request._failed:
                request.wait()
        except Error as error:
            return error
        return None

    def _require_result(self, request: Request[Any]) -> None:
        if self._cancelled:
            raise self._make_cancelled_error(request)
        if request._poll():
            return
        raise self._failure or asyncio.InvalidStateError("the operation has not ended")

    def _make_cancelled_error(self, request: Request[Any]) -> asyncio.CancelledError:
        message = self._cancel_message
        return asyncio.CancelledError() if message is None else asyncio.CancelledError(message)
