"""Many blocks in one call."""

import array

import numpy as np
import pytest
from support import PATIENCE, is_exported

import weft


@pytest.mark.parametrize("count, size", [(0, 8), (3, 0), (1, 1), (5, 100), (6001, 24), (9, 70_000)])
@pytest.mark.parametrize("packed", [True, False])
def test_blocks_are_read_and_written_and_nothing_else(link, count, size, packed):
    chance, slots = np.random.default_rng(count), 2 * count + 1
    store = chance.integers(1, 256, (slots, size), np.uint8)
    far = chance.permutation(slots)[:count]
    near = np.arange(count) if packed else chance.permutation(slots)[:count]
    where = far * size, size, None if packed else near * size
    space, copy, expected = (np.zeros_like(store) for _ in range(3))
    with link.far.register(store) as source, link.far.register(copy) as target:
        link.a.read_blocks(space, link.to_b, source.handle, *where, timeout=PATIENCE)
        assert link.a.iwrite_blocks(space, link.to_b, target.handle, *where).wait(PATIENCE) is None
    expected[near] = store[far]
    assert np.array_equal(space, expected)
    expected[:] = 0
    expected[far] = store[far]
    assert np.array_equal(copy, expected)


@pytest.mark.parametrize("offsets", [
    [4, 2, 0], range(4, -1, -2), array.array("L", [4, 2, 0]), np.arange(5)[::-2],
    *(np.array([4, 2, 0], kind) for kind in ("i2", "i4", "u4", "u8", ">i8", object)),
], ids=repr)
def test_offsets_are_any_sequence_of_integers(link, offsets):
    with link.far.register(b"abcde") as region:
        link.a.read_blocks(space := bytearray(3), link.to_b, region.handle, offsets, 1,
                           timeout=PATIENCE)
    assert space == b"eca"


@pytest.mark.parametrize("where, error, cause", [
    (([0, 7], 2), ValueError, "write_blocks: 2 bytes at offset 7 do not fit in a region of 8"),
    (([0, 2**64 - 1], 2), ValueError, "do not fit in a region"),
    (([0, 2, 4], 2), ValueError, "2 bytes at offset 4 do not fit in a buffer of 5"),
    (([0, 2], 2, [0, 2**64 - 1]), ValueError, "do not fit in a buffer"),
    (([0, 2], 2, [0]), ValueError, "there are 2 offsets and 1 buffer_offsets"),
    (([0], -1), ValueError, "size must be from 0"),
    ((np.array([0, -2]), 2), ValueError, "each of offsets must be from 0 to .* not .*-2"),
    ((np.zeros(2), 2), TypeError, "each of offsets must be an integer, not numpy.float64"),
    ((np.zeros((2, 2), int), 1), TypeError, "each of offsets must be an integer"),
    *(((bad, 1), TypeError, "offsets must be a sequence or array") for bad in (0, {0}, bytes(2))),
])
def test_a_bad_argument_moves_no_block(link, where, error, cause):
    target, data = bytearray(8), bytearray(b"xxxxx")
    with link.far.register(target) as region:
        with pytest.raises(error, match=cause):
            link.a.iwrite_blocks(data, link.to_b, region.handle, *where)
        link.a.write(b"", link.to_b, region.handle, timeout=PATIENCE)
    assert target == bytes(8) and not is_exported(data)


def test_one_failed_block_fails_the_request_once_all_have_ended(link):
    space = bytearray(40)
    with link.far.register(bytes(8)) as region:
        address, key, _, writable = region.handle._fields
        too_long = weft.RegionHandle(address, key, 2**20, writable)
        with pytest.raises(weft.Error, match="FI_EACCES. read_blocks with peer"):
            link.a.read_blocks(space, link.to_b, too_long, [0] * 9 + [2**19] + [0] * 30, 1,
                               timeout=PATIENCE)
        assert not is_exported(space)
        link.a.read_blocks(space, link.to_b, region.handle, [0] * 40, 1, timeout=PATIENCE)
