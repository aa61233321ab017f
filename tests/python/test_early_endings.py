"""However a wait for a receive ends early, no message is lost or repeated, and order is kept."""

import asyncio
import os
import random
import signal
import threading
import time
from contextlib import suppress

import pytest
from support import FENCE, LARGE, PATIENCE, Background, is_exported, is_polling, send_ahead, until

import weft

needs_timeout = pytest.mark.skipif(not hasattr(asyncio, "timeout"), reason="needs Python 3.11")


def message(number, size=8):
    return bytes([number]) * size


def deliver(link, *numbers, size=8, tag=0):
    send_ahead(link, *(message(number, size) for number in numbers), tag=tag)


def receive(link, space=None, **match):
    """Returns the number of the next message, which must be whole."""
    space = bytearray(8) if space is None else space
    got = link.b.recv(space, **match, timeout=PATIENCE)
    assert got.peer == link.to_a and space[:got.size] == message(space[0], got.size)
    return space[0]


def is_empty(link):
    deliver(link, 255)
    return receive(link) == 255


async def steps(count):
    for _ in range(count):
        await asyncio.sleep(0)


# Each of these starts a receive, lets messages arrive, and gives the receive up.

def by_closing(start, arrive):
    with start():
        arrive()


def by_dropping(start, arrive):
    request = start()
    arrive()
    del request


def by_dropping_after_a_timeout(start, arrive):
    request = start()
    with pytest.raises(weft.TimeoutError):
        request.wait(0)
    arrive()
    del request


def by_cancelling(start, arrive):
    request = start()
    arrive()
    assert request.cancel() and request.cancelled() and request.done()


async def awaiting(request):
    return await request


def by_cancelling_a_task(wrap):
    async def main(start, arrive):
        task = asyncio.ensure_future(wrap(start()))
        await steps(3)
        arrive()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    return lambda start, arrive: asyncio.run(main(start, arrive))


def by_asyncio_timeout(start, arrive):
    async def main():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                asyncio.get_running_loop().call_soon(arrive)
                await start()

    asyncio.run(main())


def by_ctrl_c(wait):
    """The signal goes to another thread, so the wait finds the message before the signal."""
    def ending(start, arrive):
        def interrupt():
            until(lambda: is_polling(os.getpid()))
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)
            arrive()

        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        interrupter = Background(interrupt)
        with pytest.raises(KeyboardInterrupt):
            wait(start)
        interrupter.result()
        signal.signal(signal.SIGINT, before)

    return ending


ENDINGS = {
    "close": by_closing,
    "drop": by_dropping,
    "timeout and drop": by_dropping_after_a_timeout,
    "cancel": by_cancelling,
    "cancel an await": by_cancelling_a_task(awaiting),
    "cancel ensure_future": by_cancelling_a_task(lambda request: request),
    "cancel gather": by_cancelling_a_task(asyncio.gather),
    "cancel wait": by_cancelling_a_task(lambda request: asyncio.wait([request])),
    "asyncio.timeout": by_asyncio_timeout,
    "Ctrl-C in wait": by_ctrl_c(lambda start: start().wait(PATIENCE)),
    "Ctrl-C in recv": by_ctrl_c(lambda start: start("recv", timeout=PATIENCE)),
}


@pytest.mark.parametrize("size", [8, LARGE])
@pytest.mark.parametrize("name", [pytest.param(name, marks=needs_timeout)
                                  if name == "asyncio.timeout" else name for name in ENDINGS])
def test_the_next_receives_get_the_messages(link, name, size):
    space = bytearray(size)
    for match in ({}, {"tag": 0}, {"peer": link.to_a}, {"peer": link.to_a, "tag": 0}):
        for early, next_space in [((), space), ((1,), space), ((1, 2), bytearray(size))]:
            if not early and (name.startswith("Ctrl-C") and match):
                continue  # nothing wakes such a wait, which takes 0.1 s to see the signal

            def arrive():
                for number in early:
                    link.a.isend(message(number, size), link.to_b)
                if early and "tag" in match:
                    deliver(link)

            ENDINGS[name](lambda call="irecv", **options:
                          getattr(link.b, call)(space, **match, **options), arrive)
            assert not is_exported(space)
            space[:] = bytes(size)
            link.a.isend(message(3, size), link.to_b)
            for number in (*early, 3):
                assert receive(link, next_space, **match) == number
    assert is_empty(link)


@pytest.mark.parametrize("size", [8, LARGE])
def test_a_message_that_came_before_the_receive_is_returned(link, size):
    deliver(link, 1, 2, size=size)
    for _ in range(3):
        link.b.irecv(bytearray(size)).close()
    assert [receive(link, bytearray(size)) for _ in range(2)] == [1, 2] and is_empty(link)


@pytest.mark.parametrize("size", [8, LARGE])
@pytest.mark.parametrize("arrived", [1, 2, 3])
def test_receives_that_are_waiting_move_up(link, size, arrived):
    spaces = [bytearray(size) for _ in range(3)]
    first, *others = [link.b.irecv(space, tag=0) for space in spaces]
    deliver(link, *range(1, arrived + 1), size=size)
    first.close()
    deliver(link, *range(arrived + 1, 4), size=size)
    assert [request.wait(PATIENCE).size for request in reversed(others)] == [size] * 2
    assert spaces[1:] == [message(1, size), message(2, size)]
    assert receive(link, spaces[0]) == 3


def test_a_returned_message_wakes_another_thread(link):
    first, space = link.b.irecv(bytearray(8), tag=0), bytearray(8)
    deliver(link, 1)
    waiter = Background(receive, link, space).asleep()
    first.close()
    assert waiter.result() == 1


def test_a_returned_message_keeps_its_place_among_other_tags(link):
    for number in range(1, 6):
        deliver(link, number, tag=number)
    for request in [link.b.irecv(bytearray(8), tag=tag) for tag in (4, 2, 3)]:
        request.close()
    assert [receive(link) for _ in range(5)] == [1, 2, 3, 4, 5]


def test_a_returned_message_goes_only_to_a_receive_that_matches(link):
    deliver(link, 1, tag=1)
    link.b.irecv(bytearray(8)).close()
    for match in ({"tag": 2}, {"peer": link.b.add_peer(link.b.address)}):
        with pytest.raises(weft.TimeoutError):
            link.b.recv(bytearray(8), **match, timeout=0)
    assert receive(link, peer=link.to_a, tag=1) == 1


def test_a_stranger_s_returned_message_is_its_own_once_it_is_added(link, domain):
    strangers, space = [domain.endpoint(), domain.endpoint()], bytearray(1)
    for number, stranger in enumerate(strangers):
        peer = stranger.add_peer(link.b.address)
        for data, tag in [(b"a", 1), (b"b", 2), (b"", FENCE)]:
            stranger.send(data, peer, tag + (number if data else 0) * 2, timeout=PATIENCE)
        link.b.recv(bytearray(), tag=FENCE, timeout=PATIENCE)
    link.b.irecv(space, tag=4).close()
    link.b.irecv(space, tag=2).close()
    second = link.b.add_peer(strangers[1].address)
    assert [link.b.recv(space, second, timeout=PATIENCE) for _ in range(2)] == [
        (1, 3, second), (1, 4, second)]
    assert [link.b.recv(space, timeout=PATIENCE) for _ in range(2)] == [(1, 1, None), (1, 2, None)]


def test_a_returned_message_is_cut_only_by_the_receive_that_takes_it(link):
    deliver(link, 1, 2)
    link.b.irecv(bytearray(8)).close()
    link.b.irecv(bytearray(2)).close()
    assert receive(link) == 1
    link.b.irecv(bytearray(8)).close()
    with pytest.raises(weft.Error, match="FI_ETRUNC.* 8 bytes was cut to the buffer's 2"):
        link.b.recv(bytearray(2), timeout=PATIENCE)


def test_a_withdrawn_receive_hands_on_its_error(link):
    deliver(link, 1)
    link.b.irecv(bytearray(2)).close()
    with pytest.raises(weft.Error, match="FI_ETRUNC.* 8 bytes was cut to a withdrawn receive's 2"):
        receive(link)


@pytest.mark.parametrize("size", [8, LARGE])
def test_a_new_request_may_replace_one_with_the_same_buffer(link, size):
    space = bytearray(size)
    request = link.b.irecv(space, tag=0)
    with pytest.raises(weft.TimeoutError):
        request.wait(0)
    deliver(link, 1, 2, size=size)
    for number in (1, 2):
        request = link.b.irecv(space, tag=0)  # this starts before the old one is dropped
        request.wait(PATIENCE)
        assert space == message(number, size)


@pytest.mark.parametrize("look", [weft.Request.wait, lambda request: until(request.done)])
def test_a_message_that_the_program_has_seen_is_not_repeated(link, look):
    deliver(link, 1)
    with link.b.irecv(bytearray(8)) as request:
        look(request)
        assert not request.cancel()
    assert is_empty(link)


@pytest.mark.parametrize("wrap", [
    lambda requests: asyncio.gather(*requests),
    lambda requests: asyncio.gather(*requests, return_exceptions=True),
    lambda requests: asyncio.gather(*requests, asyncio.sleep(0)),
], ids=["gather", "with exceptions", "mixed"])
@pytest.mark.parametrize("before, during", [(0, 1), (1, 0), (0, 2), (1, 1), (2, 0)])
def test_a_gather_may_be_cancelled_at_any_step(link, wrap, before, during):
    async def gathering(spaces):
        await wrap([link.b.irecv(space, tag=0) for space in spaces])
        return [space[0] for space in spaces]

    async def main(delay):
        deliver(link, *range(1, before + 1))
        task = asyncio.ensure_future(gathering([bytearray(8), bytearray(8)]))
        await steps(1)
        deliver(link, *range(before + 1, before + during + 1))
        await steps(delay)
        task.cancel()
        try:
            return await task
        except asyncio.CancelledError:
            return [receive(link) for _ in range(before + during)]

    for delay in range(8):
        assert asyncio.run(main(delay)) == [1, 2][:before + during] and is_empty(link)


@pytest.mark.parametrize("keep", [True, False])
def test_a_shield_may_be_cancelled_at_any_step(link, keep):
    async def shielding(requests):
        await asyncio.shield(requests[0])

    async def main(delay):
        space = bytearray(8)
        requests = [link.b.irecv(space, tag=0)]
        task = asyncio.ensure_future(shielding(requests))
        await steps(1)
        if not keep:
            requests.clear()
        deliver(link, 1)
        await steps(delay)
        task.cancel()
        await asyncio.wait([task])
        return requests, space, task.cancelled()

    for delay in range(8):
        requests, space, cancelled = asyncio.run(main(delay))
        if keep:
            assert requests.pop().wait(PATIENCE).size == 8 and space == message(1)
        else:
            assert (receive(link) if cancelled else space[0]) == 1
        assert is_empty(link)


@pytest.mark.parametrize("delay", range(6))
def test_a_task_may_be_cancelled_at_any_step_and_not_waited_for(link, delay):
    async def main():
        space = bytearray(8)
        task = asyncio.ensure_future(awaiting(link.b.irecv(space, tag=0)))
        await steps(1)
        deliver(link, 1, 2)
        await steps(delay)
        first = receive(link, space) if task.cancel() else space[0]
        return first, receive(link, space)

    assert asyncio.run(main()) == (1, 2)


async def poll_with_wait_for(start, timeout):
    await asyncio.wait_for(start(), timeout)


async def poll_with_timeout(start, timeout):
    async with asyncio.timeout(timeout):
        await start()


async def poll_with_wait(start, timeout):
    done, pending = await asyncio.wait([start()], timeout=timeout)
    if not done:
        pending.pop().cancel()
        raise asyncio.TimeoutError


async def poll_blocking(start, timeout):
    start().wait(timeout)


@pytest.mark.parametrize("poll", [poll_with_wait_for, poll_with_wait, poll_blocking,
                                  pytest.param(poll_with_timeout, marks=needs_timeout)])
@pytest.mark.parametrize("size", [8, LARGE])
def test_polling_a_sender_that_races_with_the_timeouts(link, poll, size):
    count, chance = 60, random.Random(size)

    def send_all():
        for number in range(count):
            time.sleep(number % 5 * 0.0004)
            link.a.send(message(number, size), link.to_b, timeout=PATIENCE)

    async def main():
        space, got = bytearray(size), []
        while len(got) < count and count - 1 not in got:
            with suppress(asyncio.TimeoutError, weft.TimeoutError):
                await poll(lambda: link.b.irecv(space), chance.choice([0, 0.0001, 0.001]))
                assert space == message(space[0], size)
                got.append(space[0])
        return got

    sender = Background(send_all)
    assert asyncio.run(asyncio.wait_for(main(), PATIENCE)) == list(range(count))
    sender.result()


def test_threads_that_withdraw_receives_share_the_messages(link):
    count, seen = 250, []

    def take_some(seed):
        chance, space, mine = random.Random(seed), bytearray(LARGE), []
        deadline = time.monotonic() + PATIENCE
        while len(seen) < count and time.monotonic() < deadline:
            with link.b.irecv(space) as request, suppress(weft.TimeoutError):
                if chance.random() < 0.5:
                    size = request.wait(0.001).size
                    assert space[:size] == message(space[0], size)
                    mine.append(space[0])
                    seen.append(space[0])
        return mine

    threads = [Background(take_some, seed) for seed in range(3)]
    for number in range(count):
        link.a.isend(message(number, 8 if number % 4 else LARGE), link.to_b)
    assert sorted(n for thread in threads for n in thread.result()) == list(range(count))


# The tags that a receive takes, and its arguments.
PATTERNS = [({0, 1, 2}, {}), ({0, 2}, {"tag": 0, "mask": 1}), ({0, 1}, {"tag": 1, "mask": 2}),
            *(({tag}, {"tag": tag}) for tag in range(3))]


@pytest.mark.parametrize("seed", range(20))
def test_receives_match_as_if_the_withdrawn_had_never_been_started(link, seed):
    """The model gives each open receive in turn the earliest message that it matches."""
    chance, unread, receives = random.Random(seed), [], []

    def matches():
        left = list(unread)
        for entry in receives:
            if found := next((sent for sent in left if sent[1] in entry[0]), None):
                left.remove(found)
                yield entry, found

    for number in range(120):
        action = chance.choice(["send", "start", "start", "close", "wait"])
        if action == "send":
            unread.append((number, chance.randrange(3), chance.choice([8, 8, 20_000])))
            link.a.isend(message(number, unread[-1][2]), link.to_b, unread[-1][1])
        elif action == "start":
            tags, match = chance.choice(PATTERNS)
            peer, space = chance.choice([None, link.to_a]), chance.choice([None, bytearray(20_000)])
            request = (link.b.irecv(space, peer, **match) if space
                       else link.b.irecv_bytes(peer, **match))
            receives.append((tags, request, space))
        elif action == "close" and receives:
            receives.pop(chance.randrange(len(receives)))[1].close()
        elif action == "wait" and (pairs := list(matches())):
            entry, (sent, tag, size) = chance.choice(pairs)
            got = entry[1].wait(PATIENCE)
            data = entry[2][:got.size] if entry[2] else got.data
            assert (data, got.tag, got.peer) == (message(sent, size), tag, link.to_a)
            receives[:] = [other for other in receives if other is not entry]
            unread.remove((sent, tag, size))
    for _, request, _ in receives:
        request.close()
    for sent, tag, size in unread:
        assert link.b.probe(timeout=PATIENCE) == (size, tag, link.to_a)
        assert receive(link, bytearray(size)) == sent
    assert is_empty(link)
