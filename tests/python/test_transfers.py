"""Messages, RMA and atomics."""

import array
import errno
import mmap
import pickle
import random

import numpy as np
import pytest
from support import LARGE, PATIENCE, Background

import weft


@pytest.mark.parametrize("size", [0, 1, 200, 8192, 8193, 1 << 20])
def test_a_message_arrives_whole(link, size):
    data, space = random.Random(size).randbytes(size), bytearray(size + 3)
    send = link.a.isend(data, link.to_b, tag=2**64 - 1)
    got = link.b.recv(space, timeout=PATIENCE)
    assert (got.size, got.tag, got.peer) == (size, 2**64 - 1, link.to_a)
    assert send.wait(PATIENCE) is None
    assert space == data + bytes(3)


def test_receives_choose_by_tag_and_peer(link):
    to_self = link.b.add_peer(link.b.address)
    link.b.send(b"self", to_self, 1, timeout=PATIENCE)
    for tag, text in [(1, b"1st."), (2, b"2nd."), (1, b"3rd.")]:
        link.a.send(text, link.to_b, tag, timeout=PATIENCE)
    space = bytearray(4)
    for peer, tag, text in [(None, 2, b"2nd."), (link.to_a, 1, b"1st."),
                            (link.to_a, None, b"3rd."), (to_self, 1, b"self")]:
        link.b.recv(space, peer, tag, timeout=PATIENCE)
        assert space == text


def test_a_stranger_has_no_number(link, domain):
    stranger = domain.endpoint()
    stranger.send(b"x", stranger.add_peer(link.b.address), timeout=PATIENCE)
    assert link.b.recv(bytearray(1), timeout=PATIENCE) == (1, 0, None)


def test_a_receive_returns_the_named_tuple_that_its_type_promises(link):
    link.a.send(b"ab", link.to_b, 5, timeout=PATIENCE)
    got = link.b.recv(bytearray(2), timeout=PATIENCE)
    assert type(got) is weft.Received and hash(got) == hash((2, 5, link.to_a))
    assert pickle.loads(pickle.dumps(got))._asdict() == {"size": 2, "tag": 5, "peer": link.to_a}


def test_a_peer_keeps_its_number(link):
    assert link.a.add_peer(bytearray(link.b.address)) == link.to_b


@pytest.mark.parametrize("make", [
    lambda: bytearray(96),
    lambda: memoryview(bytearray(100))[2:98],
    lambda: array.array("d", [0] * 12),
    lambda: mmap.mmap(-1, 96),
    lambda: np.zeros((3, 4)),
    lambda: np.zeros((1, 12)).T,
    lambda: np.zeros(12, "datetime64[s]"),
    lambda: np.zeros(12, [("O", "f4"), ("Other", "i4")]),
])
def test_a_contiguous_buffer_is_used_in_place(link, make):
    data, buffer, back = bytes(range(96)), make(), bytearray(96)
    link.a.send(data, link.to_b, timeout=PATIENCE)
    assert link.b.recv(buffer, timeout=PATIENCE).size == 96
    assert (buffer.tobytes() if isinstance(buffer, np.ndarray) else bytes(buffer)) == data
    link.b.send(buffer, link.to_a, timeout=PATIENCE)
    link.a.recv(back, timeout=PATIENCE)
    assert back == data


@pytest.mark.parametrize("size", [10, LARGE])
def test_truncation_gives_both_sizes(link, size):
    space = bytearray(4)
    link.a.isend(b"y" * size, link.to_b)
    with pytest.raises(weft.Error, match=f"FI_ETRUNC.*recv.* {size} bytes .* 4$") as caught:
        link.b.recv(space, timeout=PATIENCE)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.errno, copy.name, space) == (weft.Error, 265, "FI_ETRUNC", b"yyyy")


def test_a_send_to_nobody_fails(link):
    link.b.close()
    with pytest.raises(weft.Error, match="send with peer 1: no endpoint accepts") as caught:
        link.a.send(b"x", link.to_b, timeout=PATIENCE)
    assert (caught.value.errno, caught.value.name) == (errno.ECONNREFUSED, "FI_ECONNREFUSED")


@pytest.mark.parametrize("size", [0, 5, LARGE])
def test_write_and_read_at_an_offset(link, size):
    data, target, back = random.Random(size).randbytes(size), bytearray(size + 9), bytearray(size)
    with link.far.register(target) as region:
        handle = pickle.loads(pickle.dumps(region.handle))
        assert (handle, handle.size, handle.writable) == (region.handle, size + 9, True)
        link.a.write(data, link.to_b, handle, 7, timeout=PATIENCE)
        assert target == bytes(7) + data + bytes(2)
        link.a.read(back, link.to_b, handle, offset=7, timeout=PATIENCE)
        assert back == data


def test_rma_requests(link):
    target, back = np.zeros(2, np.int64), np.zeros(2, np.int64)
    with link.far.register(target) as region:
        link.a.iwrite(np.int64([5]), link.to_b, region.handle, 8).wait(PATIENCE)
        assert link.a.ifetch_add(-7, link.to_b, region.handle, 8).wait(PATIENCE) == 5
        link.a.iread(back, link.to_b, region.handle).wait(PATIENCE)
    assert list(back) == [0, -2]


def test_a_read_only_buffer_can_be_read(link):
    back = bytearray(5)
    with link.far.register(b"hello") as region:
        link.a.read(back, link.to_b, region.handle, timeout=PATIENCE)
        assert (back, region.handle.writable) == (b"hello", False)


def test_fetch_add_is_atomic_and_needs_no_call_at_the_target(link, domain):
    counter = np.zeros(1, np.int64)

    def count(handle):
        with domain.endpoint() as endpoint:
            peer = endpoint.add_peer(link.b.address)
            return [endpoint.fetch_add(1, peer, handle, timeout=PATIENCE) for _ in range(50)]

    with link.far.register(counter) as region:
        threads = [Background(count, region.handle) for _ in range(3)]
        assert sorted(n for thread in threads for n in thread.result()) == list(range(150))
    assert counter[0] == 150


@pytest.mark.parametrize("call, first", [("write", b"12345678"), ("read", bytearray(8)),
                                         ("fetch_add", 1)])
def test_a_closed_region_is_out_of_reach(link, call, first):
    target = bytearray(8)
    with link.far.register(target) as region:
        handle = region.handle
    with pytest.raises(weft.Error, match=f"FI_EACCES.*{call}.*the region is closed"):
        getattr(link.a, call)(first, link.to_b, handle, timeout=PATIENCE)
    assert target == bytes(8)


def test_sends_around_a_write_to_a_closed_region_arrive(link):
    with link.far.register(bytearray(64)) as region:
        handle = region.handle
    write = link.a.iwrite(bytes(64), link.to_b, handle)
    sends = [link.a.isend(bytes([number]), link.to_b, tag=2) for number in range(20)]
    with pytest.raises(weft.Error, match="FI_EACCES"):
        write.wait(PATIENCE)
    for number, send in enumerate(sends):
        send.wait(PATIENCE)
        received = bytearray(1)
        link.b.recv(received, tag=2, timeout=PATIENCE)
        assert received[0] == number


class OnlyDlpack:
    """As a tensor of PyTorch's is."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_a_host_array_needs_only_dlpack(link):
    data, into = np.arange(24.0).reshape(2, 3, 4), np.zeros((3, 4))
    link.a.send(OnlyDlpack(data[1]), link.to_b, timeout=PATIENCE)
    link.b.recv(OnlyDlpack(into), timeout=PATIENCE)
    assert (into == data[1]).all()
    with pytest.raises(BufferError, match="not contiguous"):
        link.a.isend(OnlyDlpack(data.T), link.to_b)


def test_compare_swap_replaces_only_what_is_expected(link):
    words = np.array([1, -2**63, 3])
    with link.far.register(words) as region:
        def swap(expected, value, offset=8):
            return link.a.compare_swap(expected, value, link.to_b, region.handle, offset,
                                       timeout=PATIENCE)

        assert (swap(0, 5), list(words)) == (-2**63, [1, -2**63, 3])
        assert (swap(-2**63, 5), list(words)) == (-2**63, [1, 5, 3])
        with pytest.raises(ValueError, match="compare_swap: .* offset 4 is not aligned"):
            swap(0, 1, 4)
        with pytest.raises(ValueError, match="expected must be from"):
            swap(2**63, 1)
