"""Writes that notify their target."""

import asyncio

import pytest
from support import HOST, LARGE, PATIENCE, Background, send_ahead

import weft


@pytest.mark.parametrize("size", [0, 8, LARGE])
def test_a_notice_comes_after_its_data(link, size):
    target = bytearray(size + 1)

    def look():
        return link.b.recv_notice(timeout=PATIENCE), bytes(target)

    with link.far.register(target) as region:
        waiter = Background(look).asleep()
        write = link.a.iwrite(b"x" * size, link.to_b, region.handle, 1, notify=2**64 - 1)
        assert waiter.result() == ((size, 2**64 - 1, link.to_a), b"\0" + b"x" * size)
        write.wait(PATIENCE)


def test_notices_are_kept_in_order_and_apart_from_messages(link):
    message, withdrawn = link.b.irecv_bytes(tag=0), link.b.irecv_notice()
    with link.far.register(bytearray(8)) as region:
        for size, tag in enumerate([0, None, 3, 0, 4]):
            link.a.write(bytes(size), link.to_b, region.handle, notify=tag, timeout=PATIENCE)
    assert link.b.recv_notice(tag=4, timeout=PATIENCE).size == 4
    withdrawn.close()
    send_ahead(link, b"first", b"second")
    assert link.b.recv_notice(link.to_a, 1, mask=1, timeout=PATIENCE) == (2, 3, link.to_a)
    assert [link.b.recv_notice(timeout=PATIENCE).size for _ in range(2)] == [0, 3]
    with pytest.raises(weft.TimeoutError):
        link.b.recv_notice(timeout=0)
    assert message.wait(PATIENCE).data == b"first"


def test_a_write_that_fails_gives_no_notice(link):
    with link.far.register(bytearray(8)) as region:
        with link.far.register(bytearray(8)) as closed:
            stale = closed.handle
        with pytest.raises(weft.Error, match="FI_EACCES"):
            link.a.write(b"x", link.to_b, stale, notify=1, timeout=PATIENCE)
        link.a.write(b"x", link.to_b, region.handle, notify=2, timeout=PATIENCE)
    assert link.b.recv_notice(timeout=PATIENCE).tag == 2


def test_a_listener_awaits_a_stranger_s_notice(domain):
    server, client = domain.listen(f"{HOST}:0"), domain.endpoint()

    async def serve(handle):
        asyncio.get_running_loop().call_later(
            0.01, lambda: client.iwrite(b"x", client.add_peer(server.address), handle, notify=5))
        return await asyncio.wait_for(server.irecv_notice(), PATIENCE)

    with domain.register(bytearray(1)) as region:
        assert asyncio.run(serve(region.handle)) == (1, 5, 0)


def test_no_notice_is_awaited_from_a_peer_that_has_gone(link):
    link.a.close()
    with pytest.raises(weft.Error, match="FI_ECONNREFUSED. recv_notice with peer"):
        link.b.recv_notice(link.to_a, timeout=PATIENCE)
