"""Timeouts, threads and asyncio."""

import asyncio
import signal
import threading

import pytest
from support import LARGE, PATIENCE, Background, descriptors, is_exported, is_polling, until

import weft


def run_async(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


def still_delivers(link):
    """Fails if a receive that should be gone takes the next message."""
    link.a.send(b"next", link.to_b, timeout=PATIENCE)
    return link.b.recv(bytearray(4), timeout=PATIENCE).size == 4


@pytest.mark.parametrize("timeout", [0, 0.01])
def test_a_recv_that_times_out_is_withdrawn(link, timeout):
    space = bytearray(4)
    with pytest.raises(TimeoutError, match="FI_ETIMEDOUT.*no message came") as caught:
        link.b.recv(space, timeout=timeout)
    assert isinstance(caught.value, weft.Error)
    assert not is_exported(space) and still_delivers(link)


def test_polling_with_timeouts_loses_no_message(link):
    def receives(tag):
        try:
            assert link.b.recv(bytearray(LARGE), timeout=0).tag == tag
        except weft.TimeoutError:
            return False
        return True

    for tag in range(20):
        link.a.isend(bytes(LARGE), link.to_b, tag)
        until(lambda: receives(tag))


def test_a_send_that_times_out_goes_on(link):
    data, space = bytearray(b"z" * LARGE), bytearray(LARGE)
    with pytest.raises(weft.TimeoutError, match="still in flight"):
        link.a.send(data, link.to_b, timeout=0.01)
    assert is_exported(data)
    link.b.recv(space, timeout=PATIENCE)
    assert space == data


def test_a_request_outlasts_a_timeout(link):
    request = link.b.irecv(bytearray(4))
    with pytest.raises(weft.TimeoutError):
        request.wait(0.01)
    assert not request.done()
    link.a.send(b"late", link.to_b, 9, timeout=PATIENCE)
    until(request.done)
    assert request.wait(0) == request.wait(float("inf")) == (4, 9, link.to_a)


def test_threads_share_an_endpoint(link):
    def echo(tag):
        space = bytearray(1)
        for _ in range(100):
            link.b.recv(space, tag=tag, timeout=PATIENCE)
            link.b.send(space, link.to_a, tag, timeout=PATIENCE)

    def call(tag):
        space, answers = bytearray(1), bytearray()
        for number in range(100):
            link.a.send(bytes([number]), link.to_b, tag, timeout=PATIENCE)
            link.a.recv(space, tag=tag, timeout=PATIENCE)
            answers += space
        return list(answers)

    threads = [Background(role, tag) for role in (echo, call) for tag in range(3)]
    assert [thread.result() for thread in threads] == [None] * 3 + [list(range(100))] * 3


@pytest.mark.parametrize("closed, noun", [(0, "request"), (1, "endpoint"), (2, "endpoint")])
def test_closing_ends_another_thread_s_wait(link, closed, noun):
    space = bytearray(4)
    request = link.b.irecv(space)
    waiter = Background(request.wait, PATIENCE).asleep()
    [request, link.b, link.far][closed].close()
    with pytest.raises(weft.ClosedError, match=f"the {noun} is closed"):
        waiter.result()
    assert not is_exported(space)


@pytest.mark.parametrize("to_waiter", [True, False])
def test_ctrl_c_ends_a_wait_and_withdraws_its_receive(link, to_waiter):
    main = threading.main_thread()

    def interrupt():
        until(lambda: is_polling(main.native_id))
        signal.pthread_kill(main.ident if to_waiter else threading.get_ident(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupter = Background(interrupt)
    with pytest.raises(KeyboardInterrupt):
        link.b.recv(bytearray(4))
    interrupter.result()
    signal.signal(signal.SIGINT, before)
    assert still_delivers(link)


def test_awaits_end_in_the_order_of_their_messages(link):
    async def main():
        tasks = [asyncio.ensure_future(link.b.irecv(bytearray(LARGE), tag=n)) for n in range(20)]
        for tag in reversed(range(20)):
            assert not tasks[tag].done()
            await link.a.isend(bytes(LARGE), link.to_b, tag)
            assert await tasks[tag] == (LARGE, tag, link.to_a)

    assert still_delivers(link)
    run_async(main())


def test_an_idle_await_sleeps_on_descriptors_that_it_then_closes(link):
    def send_when_asleep():
        until(lambda: is_polling(loop_thread))
        link.a.send(b"wake", link.to_b, timeout=PATIENCE)

    async def main():
        before = descriptors()
        sender = Background(send_when_asleep)
        assert (await link.b.irecv(bytearray(4))).size == 4
        sender.result()
        assert descriptors() <= before

    loop_thread = threading.get_native_id()
    assert still_delivers(link)
    run_async(main())


def test_an_await_ends_when_a_blocking_call_takes_its_completion(link):
    async def main():
        first = asyncio.ensure_future(link.b.irecv(bytearray(1), tag=1))
        await asyncio.sleep(0.01)
        for tag in (1, 2):
            link.a.send(b"x", link.to_b, tag, timeout=PATIENCE)
        link.b.recv(bytearray(1), tag=2, timeout=PATIENCE)
        with pytest.raises(weft.TimeoutError):  # sleeping clears the CQ's descriptor
            link.b.recv(bytearray(1), tag=3, timeout=0.01)
        assert (await first).tag == 1

    run_async(main())


def test_an_await_raises_the_operation_s_error(link):
    async def main():
        request = link.b.irecv(bytearray(1))
        asyncio.get_running_loop().call_soon(link.a.isend, b"long", link.to_b)
        await request

    with pytest.raises(weft.Error, match="FI_ETRUNC"):
        run_async(main())


def test_cancelling_an_await_closes_the_request(link):
    request = link.b.irecv(bytearray(4))
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(request, 0.01))
    assert request.closed and still_delivers(link)


@pytest.mark.parametrize("closed", [0, 1, 2])
def test_closing_ends_an_await(link, closed):
    async def main():
        request = link.b.irecv(bytearray(4))
        asyncio.get_running_loop().call_later(0.01, [request, link.b, link.far][closed].close)
        await request

    with pytest.raises(weft.ClosedError):
        run_async(main())
