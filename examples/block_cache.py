#!/usr/bin/env python3
"""A cache of 16 KiB blocks. A client asks where its blocks are, and reads them all in one call."""

import argparse
import asyncio
import pickle
import random
from array import array
from collections import Counter, OrderedDict

import weft

BLOCK = 16384
HELLO, LOOKUP = 1, 2  # tags


def load(key: int) -> bytes:
    """Stands for the disk, or whatever else is worth a cache."""
    return key.to_bytes(8, "little") * (BLOCK // 8)


class Cache:
    def __init__(self, slots: int) -> None:
        self.store = bytearray().join(map(load, range(slots)))
        self.offsets = OrderedDict((key, key * BLOCK) for key in range(slots))  # oldest first
        self.pins: Counter[int] = Counter()  # the keys whose blocks clients may be reading

    def locate(self, keys: list[int]) -> list[int]:
        """The keys are pinned. Returns no offsets if their blocks do not fit."""
        missing = set(keys) - self.offsets.keys()
        victims = [key for key in self.offsets if key not in self.pins]
        for key, victim in zip(missing, victims):
            self.offsets[key] = offset = self.offsets.pop(victim)
            self.store[offset:offset + BLOCK] = load(key)
        return [self.offsets[key] for key in keys] if len(missing) <= len(victims) else []


async def session(endpoint: weft.Endpoint, peer: int, cache: Cache, region: weft.Region) -> None:
    """A client's blocks stay in place until its next lookup, or until it has gone."""
    keys: list[int] = []
    try:
        while True:
            wanted = array("Q", (await endpoint.irecv_bytes(peer, LOOKUP)).data).tolist()
            cache.pins = cache.pins - Counter(keys) + Counter(keys := wanted)
            await endpoint.isend(pickle.dumps((region.handle, cache.locate(keys))), peer)
    except (weft.Error, ValueError) as error:
        cache.pins -= Counter(keys)
        endpoint.remove_peer(peer)
        print(f"client {peer} has gone: {error}", flush=True)


async def serve(domain: weft.Domain, address: str, cache: Cache) -> None:
    sessions: dict[int, asyncio.Task[None]] = {}
    with domain.listen(address) as endpoint, domain.register(cache.store) as region:
        print("serving at", endpoint.host_port, flush=True)
        while True:
            peer = (await endpoint.irecv_bytes(tag=HELLO)).peer
            sessions = {number: task for number, task in sessions.items() if not task.done()}
            if peer is not None and peer not in sessions:
                sessions[peer] = asyncio.create_task(session(endpoint, peer, cache, region))


def fetch(domain: weft.Domain, address: str, count: int, rounds: int) -> None:
    with domain.endpoint() as endpoint:
        server, blocks = endpoint.add_peer(address), bytearray(count * BLOCK)
        endpoint.send(b"", server, HELLO)
        for _ in range(rounds):
            keys = random.sample(range(3 * count), count)
            endpoint.send(array("Q", keys), server, LOOKUP)
            handle, offsets = pickle.loads(endpoint.recv_bytes(server).data)  # trusts the server
            if not offsets:
                raise SystemExit("the cache is too small for these blocks beside other clients'")
            endpoint.read_blocks(blocks, server, handle, offsets, BLOCK)
            right = sum(blocks.startswith(load(key), i * BLOCK) for i, key in enumerate(keys))
            print(f"{right} of {count} blocks are right", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=["serve", "fetch"])
    parser.add_argument("address", help="the server's host:port")
    parser.add_argument("--blocks", type=int, help="to hold (8192), or to fetch (4096)")
    parser.add_argument("--rounds", type=int, default=1, help="of fetching (1)")
    parser.add_argument("--host", help="an IP address of this host, to choose the device by")
    options = parser.parse_args()
    with weft.Domain(host=options.host) as opened:
        if options.role == "serve":
            asyncio.run(serve(opened, options.address, Cache(options.blocks or 8192)))
        else:
            fetch(opened, options.address, options.blocks or 4096, options.rounds)
