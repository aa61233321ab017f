"""probe, recv_bytes and masks. The model in test_early_endings.py has their order of matching."""

import asyncio
import os

import pytest
from support import HOST, LARGE, PATIENCE, Background, send_ahead, until

import weft


@pytest.mark.parametrize("size", [0, 1, 8192, LARGE])
@pytest.mark.parametrize("early", [False, True])
def test_a_probe_leaves_the_message_that_recv_bytes_takes(link, size, early):
    data = os.urandom(size)
    if early:
        send_ahead(link, data, tag=2**64 - 1)
    probe, receive, late = link.b.iprobe(), link.b.irecv_bytes(), link.b.iprobe()
    if not early:
        link.a.isend(data, link.to_b, 2**64 - 1)
    assert probe.wait(PATIENCE) == (size, 2**64 - 1, link.to_a)
    for _ in range(2):
        got = receive.wait(PATIENCE)
        assert type(got) is weft.Message and got == (data, 2**64 - 1, link.to_a)
    assert not late.done()


@pytest.mark.parametrize("name", ["probe", "recv_bytes"])
def test_a_message_wakes_a_sleeper_and_an_event_loop(link, name):
    async def awaiting():
        request = getattr(link.b, "i" + name)(tag=2)
        asyncio.get_running_loop().call_later(0.01, link.a.isend, b"x", link.to_b, 2)
        return await asyncio.wait_for(request, PATIENCE)

    waiter = Background(getattr(link.b, name), tag=1).asleep()
    link.a.send(b"x", link.to_b, 1, timeout=PATIENCE)
    assert (waiter.result().tag, asyncio.run(awaiting()).tag) == (1, 2)


def test_a_stranger_is_added_only_by_a_listener(domain):
    for server, number in [(domain.endpoint(), None), (domain.listen(f"{HOST}:0"), 0)]:
        client = domain.endpoint()
        client.isend(bytes(LARGE), client.add_peer(server.address))
        assert server.probe(timeout=PATIENCE) == (LARGE, 0, number)
        assert server.recv_bytes(number, timeout=PATIENCE) == (bytes(LARGE), 0, number)


def test_threads_get_each_message_once_and_whole(link):
    def take():
        return list(iter(lambda: link.b.recv_bytes(timeout=PATIENCE).data, b""))

    threads = [Background(take) for _ in range(4)]
    sent = [os.urandom(LARGE if number % 16 == 0 else number + 1) for number in range(200)]
    for data in sent + [b""] * len(threads):
        link.a.isend(data, link.to_b)
    assert sorted(data for thread in threads for data in thread.result()) == sorted(sent)


def test_polling_with_timeouts_loses_no_message(link):
    def receives(data):
        try:
            assert link.b.recv_bytes(timeout=0).data == data
        except weft.TimeoutError:
            return False
        return True

    for number in range(10):
        link.a.isend(data := bytes([number]) * LARGE, link.to_b)
        until(lambda: receives(data))


def test_a_withdrawn_probe_returns_no_message(link):
    with link.b.iprobe():
        send_ahead(link, b"once")
    assert link.b.recv_bytes(timeout=PATIENCE).data == b"once"
    with pytest.raises(weft.TimeoutError, match="probe: timed out, and no message came"):
        link.b.probe(timeout=0)


def test_a_message_that_a_withdrawn_receive_has_cut(link):
    with link.b.irecv(bytearray(2)):
        send_ahead(link, b"long")
    assert link.b.probe(timeout=PATIENCE).size == 4
    with pytest.raises(weft.Error, match="FI_ETRUNC.* 4 bytes was cut to a withdrawn receive's 2"):
        link.b.recv_bytes(timeout=PATIENCE)


def test_a_mask_names_the_bits_that_must_agree(link):
    for tag in (0x21, 0x12, 0x13):
        send_ahead(link, b"", tag=tag)
    assert link.b.probe(tag=0x1F, mask=0xF0, timeout=PATIENCE).tag == 0x12
    assert link.b.recv(bytearray(), tag=0xF3, mask=0x0F, timeout=PATIENCE).tag == 0x13
    assert link.b.recv_bytes(tag=7, mask=0, timeout=PATIENCE).tag == 0x21
    with pytest.raises(ValueError, match="probe: a mask needs a tag"):
        link.b.iprobe(mask=1)
    with pytest.raises(ValueError, match="mask must be from 0 to"):
        link.b.iprobe(tag=1, mask=~1)
