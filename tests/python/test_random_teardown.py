"""Grows object trees with cycles, and takes them apart in an order that a seed decides."""

import gc
import random
import weakref

import pytest
from support import LARGE, PATIENCE, Background, descriptors, open_domain, until

import weft

STEPS = 120


class Linked(bytearray):
    """A buffer that can refer to anything."""


def wait_quietly(request):
    """A transfer may fail, as its peer or region can be closed. It may not get stuck."""
    try:
        request.wait(PATIENCE)
    except weft.Error as error:
        assert not isinstance(error, weft.TimeoutError)


class Forest:
    """Choices depend on the seed alone. How the threads interleave does not."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.held = []
        self.made = []  # weak references to every object and buffer
        self.family = []  # pairs of those: a child and its parent
        self.waits = []

    def keep(self, item, parent=None):
        self.held.append(item)
        self.made.append(weakref.ref(item))
        if parent is not None:
            self.family.append((weakref.ref(item), weakref.ref(parent)))
        return item

    def pick(self, kind, make):
        usable = [item for item in self.held if isinstance(item, kind) and not item.closed]
        return self.random.choice(usable) if usable else make()

    def buffer(self):
        buffer = self.keep(Linked(self.random.choice([8, 4000, LARGE])))
        return memoryview(buffer) if self.random.random() < 0.3 else buffer

    def new_domain(self):
        return self.keep(open_domain())

    def new_endpoint(self):
        domain = self.pick(weft.Domain, self.new_domain)
        return self.keep(domain.endpoint(), domain)

    def new_region(self):
        domain = self.pick(weft.Domain, self.new_domain)
        return self.keep(domain.register(self.buffer()), domain)

    def transfer(self):
        endpoint, other = (self.pick(weft.Endpoint, self.new_endpoint) for _ in range(2))
        peer = endpoint.add_peer(other.address)
        handle = self.pick(weft.Region, self.new_region).handle
        part = memoryview(self.buffer())[:handle.size]
        start = self.random.choice([
            lambda: endpoint.irecv(part, tag=0), lambda: endpoint.isend(part, peer),
            lambda: endpoint.iwrite(part, peer, handle), lambda: endpoint.iread(part, peer, handle),
            lambda: endpoint.ifetch_add(1, peer, handle)])
        self.keep(start(), endpoint)

    def wait_on_a_thread(self):
        endpoint = self.pick(weft.Endpoint, self.new_endpoint)
        request = self.keep(endpoint.irecv(self.buffer(), tag=1), endpoint)
        self.waits.append((weakref.ref(request), Background(wait_quietly, request).asleep()))

    def tie_a_cycle(self):
        members = self.random.sample(self.held, min(4, len(self.held)))
        for member in members:
            if isinstance(member, Linked):
                member.others = members
        members.append(members)

    def drop(self):
        for _ in range(min(3, len(self.held))):
            self.held.pop(self.random.randrange(len(self.held)))

    def closables(self, count):
        items = [item for item in self.held if not isinstance(item, Linked)]
        return self.random.sample(items, min(count, len(items)))

    def close(self):
        for item in self.closables(1):
            item.close()

    def close_on_several_threads(self):
        actions = [item.close for item in self.closables(3)] + [gc.collect]
        for thread in [Background(action) for action in actions]:
            thread.result()

    def step(self):
        weights = {self.new_domain: 1, self.new_endpoint: 2, self.new_region: 2, self.transfer: 8,
                   self.wait_on_a_thread: 2, self.tie_a_cycle: 4, self.drop: 6, self.close: 2,
                   self.close_on_several_threads: 1, gc.collect: 2}
        self.random.choices(list(weights), list(weights.values()))[0]()
        for child, parent in ((child(), parent()) for child, parent in self.family):
            assert child is None or (parent is not None and (child.closed or not parent.closed))

    def fell(self):
        for request, thread in self.waits:
            if (left := request()) is not None:
                left.close()
            thread.result()
        self.random.shuffle(self.held)
        while self.held:
            self.held.pop()


@pytest.mark.parametrize("seed", range(12))
def test_any_order_of_teardown_leaves_nothing(baseline, seed):
    forest = Forest(seed)
    for _ in range(STEPS):
        forest.step()
    forest.fell()
    gc.collect()
    assert forest.waits and [ref() for ref in forest.made if ref() is not None] == []
    until(lambda: descriptors() <= baseline)
