"""Checked by mypy, and never run. Under --strict, an ignore that is not needed is an error."""

import asyncio
from array import array

from typing_extensions import assert_type

import weft


async def use(handle: weft.RegionHandle) -> None:
    with weft.Domain(weft.devices()[0]) as domain, domain.endpoint() as endpoint:
        peer = endpoint.add_peer(endpoint.address)
        assert_type(domain.register(bytearray(8)).handle, weft.RegionHandle)
        assert_type(endpoint.recv(bytearray(8), timeout=1).peer, int | None)
        assert_type(await endpoint.irecv(bytearray(8)), weft.Received)
        assert_type(endpoint.ifetch_add(1, peer, handle).wait(), int)
        done, _ = await asyncio.wait([endpoint.irecv(bytearray(8))])
        assert_type(done.pop().result(), weft.Received)
        assert_type(domain.listen(endpoint.host_port).recv_bytes().data, bytes)
        reads = [endpoint.iread_blocks(bytearray(8), peer, handle, array("q", [0]), 8)]
        assert_type(weft.wait_any([*reads, endpoint.iprobe(tag=1, mask=1)]), int)
        assert_type(weft.wait_all([endpoint.irecv_notice()]), list[weft.Received])
        endpoint.send(b"", endpoint.address)  # type: ignore[arg-type]
