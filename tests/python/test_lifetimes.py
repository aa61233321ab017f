"""Closing, collecting, and how long buffers are held."""

import gc
import weakref

import numpy as np
import pytest
from support import LARGE, PATIENCE, descriptors, is_exported, open_domain, until

import weft


class Linked(bytearray):
    """A buffer that can refer back to what uses it."""


def make_tree():
    domain = open_domain()
    endpoint = domain.endpoint()
    return {"domain": domain, "endpoint": endpoint, "region": domain.register(bytearray(8)),
            "request": endpoint.irecv(bytearray(8))}


@pytest.mark.parametrize("name, closes", [
    ("domain", {"domain", "endpoint", "region", "request"}),
    ("endpoint", {"endpoint", "request"}),
    ("region", {"region"}),
    ("request", {"request"}),
])
def test_closing_reaches_the_descendants_only(name, closes):
    tree = make_tree()
    with tree[name] as entered:
        assert entered is tree[name] and not entered.closed
    tree[name].close()
    assert {key for key, value in tree.items() if value.closed} == closes


def test_a_closed_object_refuses_every_use():
    domain, endpoint, region, request = make_tree().values()
    address, handle, space = endpoint.address, region.handle, bytearray(8)
    peer = endpoint.add_peer(address)
    domain.close()
    transfers = {"send": (space, peer), "recv": (space,), "write": (space, peer, handle),
                 "read": (space, peer, handle), "fetch_add": (1, peer, handle)}
    uses = [domain.endpoint, lambda: domain.register(space), lambda: domain.device,
            lambda: endpoint.address, lambda: endpoint.add_peer(address), lambda: region.handle,
            request.wait, request.done, lambda: next(request.__await__()),
            *(item.__enter__ for item in (domain, endpoint, region, request)),
            *(lambda n=form + name, a=args: getattr(endpoint, n)(*a)
              for name, args in transfers.items() for form in ("", "i"))]
    for use in uses:
        with pytest.raises(weft.ClosedError, match="is closed"):
            use()


def test_a_child_keeps_its_parent_and_not_the_reverse():
    tree = make_tree()
    alive = {name: weakref.ref(value) for name, value in tree.items()}
    for dropped, left in [("region", "domain endpoint request"),
                          ("domain", "domain endpoint request"),
                          ("endpoint", "domain endpoint request"), ("request", "")]:
        del tree[dropped]
        gc.collect()
        assert [name for name, ref in alive.items() if ref() and not ref().closed] == left.split()
    assert not any(ref() for ref in alive.values())


def test_a_region_holds_its_buffer(domain):
    resizable, array = bytearray(8), np.zeros(8)
    regions = [domain.register(resizable), domain.register(array)]
    assert is_exported(resizable)
    with pytest.raises(ValueError, match="cannot resize"):
        array.resize(1000)
    alive = weakref.ref(array)
    del array
    assert alive() is not None
    regions.pop()
    regions[0].close()
    assert alive() is None and not is_exported(resizable)


def test_a_dropped_send_runs_on_and_holds_its_buffer(link):
    data, space = Linked(b"q" * LARGE), bytearray(LARGE)
    alive = weakref.ref(data)
    link.a.isend(data, link.to_b)
    pending = link.b.irecv(space, tag=1)
    assert is_exported(data) and is_exported(space)
    del data
    gc.collect()
    assert alive() is not None
    link.b.recv(space, tag=0, timeout=PATIENCE)
    assert space == b"q" * LARGE and is_exported(space)
    until(lambda: link.a.irecv(bytearray()).done() or alive() is None)
    link.b.close()
    assert pending.closed and not is_exported(space)


def test_a_finished_request_lets_go_of_its_buffer(link):
    space = bytearray(1)
    request = link.b.irecv(space)
    link.a.send(b"x", link.to_b, timeout=PATIENCE)
    request.wait(PATIENCE)
    assert not is_exported(space)


def test_closing_a_send_s_request_does_not_free_its_buffer(link):
    data, space = bytearray(b"s" * LARGE), bytearray(LARGE)
    link.a.isend(data, link.to_b).close()
    assert is_exported(data)
    link.b.recv(space, timeout=PATIENCE)
    assert space == data


def test_a_sender_that_never_waits_does_not_hoard_buffers(link):
    first = bytearray(1)
    link.a.isend(first, link.to_b)
    for _ in range(300):
        link.b.recv(bytearray(1), timeout=PATIENCE)
        link.a.isend(b"x", link.to_b)
    assert not is_exported(first)


@pytest.mark.parametrize("view", [lambda buffer: buffer, memoryview])
@pytest.mark.parametrize("use", [weft.Domain.register,
                                 lambda domain, buffer: domain.endpoint().irecv(buffer)])
def test_a_cycle_through_a_buffer_is_collected(baseline, use, view):
    buffer = Linked(8)
    buffer.user = use(open_domain(), view(buffer))
    alive = weakref.ref(buffer)
    del buffer
    gc.collect()
    assert alive() is None
    until(lambda: descriptors() <= baseline)


def test_a_buffer_s_finalizer_may_use_the_objects_that_are_closing(domain):
    seen = []

    class Meddling(bytearray):
        def __del__(self):
            gc.collect()
            seen.append(endpoint.closed)
            domain.close()

    endpoint = domain.endpoint()
    requests = [endpoint.irecv(Meddling(8)) for _ in range(3)]
    endpoint.close()
    assert seen == [True] * len(requests) and domain.closed
