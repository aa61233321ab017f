"""Requests in asyncio's functions for futures."""

import asyncio

import pytest
from support import LARGE, PATIENCE, descriptors

import weft


def run_async(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


def receives(link, count):
    return [link.b.irecv(bytearray(1), tag=tag) for tag in range(count)]


def send_soon(link, tag, data=b"x"):
    asyncio.get_running_loop().call_later(0.002, link.a.isend, data, link.to_b, tag)


def nothing_is_repeated(link):
    link.a.send(b"", link.to_b, 77, timeout=PATIENCE)
    return link.b.recv(bytearray(1), timeout=PATIENCE).tag == 77


def test_wait_returns_the_requests_and_leaves_the_pending_running(link):
    async def main():
        before = descriptors()
        first, second = receives(link, 2)
        assert await asyncio.wait([first, second], timeout=0.001) == (set(), {first, second})
        assert descriptors() <= before
        send_soon(link, 1)
        assert await asyncio.wait([first, second], return_when=asyncio.FIRST_COMPLETED) == (
            {second}, {first})
        assert (second.result(), second.exception()) == ((1, 1, link.to_a), None)
        with pytest.raises(asyncio.InvalidStateError):
            first.result()
        send_soon(link, 0)
        assert await asyncio.wait([first, second]) == ({first, second}, set())

    assert nothing_is_repeated(link)
    run_async(main())
    assert nothing_is_repeated(link)


def test_wait_stops_at_the_first_exception(link):
    async def main():
        first, second = receives(link, 2)
        send_soon(link, 0, b"long")
        assert await asyncio.wait([first, second], return_when=asyncio.FIRST_EXCEPTION) == (
            {first}, {second})
        assert first.exception().name == "FI_ETRUNC"
        link.b.close()
        assert await asyncio.wait([second]) == ({second}, set())
        assert isinstance(second.exception(), weft.ClosedError)

    run_async(main())


def test_gather_takes_every_kind_of_request(link):
    async def main(handle):
        return await asyncio.gather(
            link.b.irecv(bytearray(LARGE)), link.a.isend(bytes(LARGE), link.to_b, 5),
            link.a.iwrite(b"x", link.to_b, handle), link.a.iread(bytearray(1), link.to_b, handle),
            link.a.ifetch_add(1, link.to_b, handle, 8), asyncio.sleep(0, "other"))

    with link.far.register(bytearray(16)) as region:
        assert run_async(main(region.handle)) == [
            (LARGE, 5, link.to_a), None, None, None, 0, "other"]
    assert nothing_is_repeated(link)


def test_gather_returns_exceptions(link):
    async def main():
        requests = receives(link, 3)
        send_soon(link, 0)
        send_soon(link, 1, b"long")
        asyncio.get_running_loop().call_soon(requests[2].cancel)
        return await asyncio.gather(*requests, return_exceptions=True)

    assert [type(outcome) for outcome in run_async(main())] == [
        weft.Received, weft.Error, asyncio.CancelledError]
    assert nothing_is_repeated(link)


def test_as_completed_follows_the_messages(link):
    async def main():
        for tag, next_result in zip((2, 0, 1), asyncio.as_completed(receives(link, 3))):
            send_soon(link, tag)
            assert (await next_result).tag == tag

    run_async(main())
    assert nothing_is_repeated(link)


def test_shield_keeps_a_request_running(link):
    async def main():
        (request,) = receives(link, 1)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(asyncio.shield(request), 0.001)
        send_soon(link, 0)
        assert await asyncio.shield(request) == await request == (1, 0, link.to_a)

    run_async(main())
    assert nothing_is_repeated(link)


def test_a_callback_keeps_its_request_and_is_told_once(link):
    async def main():
        calls, space = asyncio.Queue(), bytearray(1)
        future = asyncio.ensure_future(link.b.irecv(space))
        future.add_done_callback(lambda _: calls.put_nowait(bytes(space)))
        future.add_done_callback(calls.put_nowait)
        assert future.remove_done_callback(calls.put_nowait) == 1
        del future
        send_soon(link, 0)
        assert await calls.get() == b"x" and calls.empty()

    run_async(main())
    assert nothing_is_repeated(link)


def test_a_loop_that_is_not_running_yet_takes_a_request(link):
    loop = asyncio.new_event_loop()
    loop.call_soon(link.a.isend, b"x", link.to_b)
    assert loop.run_until_complete(link.b.irecv(bytearray(1))).size == 1
    loop.close()
