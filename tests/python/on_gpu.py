"""Buffers on a GPU. These run in a process of their own, as loading CUDA changes a default."""

import gc
import random
import sys
import weakref

import pytest
from device_arrays import ROCM, CudaArray, DlpackArray, OldDlpackArray
from support import HOST, LARGE, PATIENCE, run, until

import weft

each_protocol = pytest.mark.parametrize("array", [CudaArray, DlpackArray, OldDlpackArray])
each_size = pytest.mark.parametrize("size", [2, 4000, LARGE])


@each_protocol
@each_size
def test_a_message_goes_between_host_and_device_buffers(link, array, size):
    for source, sink in (array, array), (array, bytearray), (bytes, array):
        data = random.randbytes(size)
        into = sink(bytes(size))
        send = link.a.isend(source(data), link.to_b)
        assert link.b.recv(into, timeout=PATIENCE).size == size
        send.wait(PATIENCE)
        assert bytes(into) == data


@each_protocol
@each_size
def test_a_region_is_written_and_read(link, array, size):
    data, target, back = random.randbytes(size), array(bytes(size)), array(bytes(size))
    with link.far.register(target) as region:
        link.a.write(array(data), link.to_b, region.handle, timeout=PATIENCE)
        assert bytes(target) == data
        link.a.read(back, link.to_b, region.handle, timeout=PATIENCE)
        assert bytes(back) == data


def test_blocks_are_gathered_from_one_device_buffer_and_scattered_in_another(link):
    source, sink = CudaArray(b"aabbccddeeff"), CudaArray(bytes(12))
    with link.far.register(source) as region:
        link.a.read_blocks(sink, link.to_b, region.handle, [10, 0, 4, 2, 8], 2, [0, 10, 2, 8, 4],
                           timeout=PATIENCE)
    assert bytes(sink) == b"ffccee\0\0bbaa"


def test_an_integer_on_the_device_is_added_to(link):
    target = CudaArray((40).to_bytes(8, sys.byteorder))
    with link.far.register(target) as region:
        assert link.a.fetch_add(2, link.to_b, region.handle, timeout=PATIENCE) == 40
    assert int.from_bytes(bytes(target), sys.byteorder) == 42


@each_protocol
def test_queued_work_ends_before_the_transfer(link, array):
    into = bytearray(4)
    link.a.send(array(b"soon", coming=b"late"), link.to_b, timeout=PATIENCE)
    link.b.recv(into, timeout=PATIENCE)
    assert into == b"late"


def test_a_withdrawn_receive_gives_its_message_to_the_next(link):
    first, second = CudaArray(bytes(4)), DlpackArray(bytes(4))
    request = link.b.irecv(first)
    link.a.send(b"once", link.to_b, timeout=PATIENCE)
    until(lambda: bytes(first) == b"once")
    request.close()
    link.b.recv(second, timeout=PATIENCE)
    assert bytes(second) == b"once"


@each_protocol
def test_an_array_lives_as_long_as_it_is_in_use(domain, array):
    buffer = array(bytes(8))
    watch, region = weakref.ref(buffer), domain.register(buffer)
    del buffer
    gc.collect()
    assert watch() is not None
    region.close()
    assert watch() is None


def described_twice(data):
    array = OldDlpackArray(data)
    array.__cuda_array_interface__ = {"data": (array.address.value, True)}
    return array


@pytest.mark.parametrize("array, options, flaw", [
    (CudaArray, {"shape": (2, 2), "strides": (2, 4)}, "not contiguous"),
    (DlpackArray, {"shape": (2, 2), "strides": (1, 2)}, "not contiguous"),
    (CudaArray, {"read_only": True}, "is read-only"),
    (DlpackArray, {"read_only": True}, "is read-only"),
    (described_twice, {}, "is read-only"),
    (CudaArray, {"mask": object()}, "has a mask"),
    (CudaArray, {"stream": 0}, "names stream 0"),
    (CudaArray, {"typestr": "|O"}, "holds Python objects"),
    (CudaArray, {"typestr": "f"}, "gives no size"),
    (CudaArray, {"shape": (-1,)}, "has a shape that"),
    (CudaArray, {"shape": (1 << 40, 1 << 40)}, "has a shape that"),
    (CudaArray, {"shape": ("4",)}, "wrong type"),
    (CudaArray, {"strides": (2, 2)}, "do not fit its shape"),
    (DlpackArray, {"major": 2}, "unknown version"),
    (DlpackArray, {"kind": ROCM}, "neither on the host nor"),
])
def test_a_flawed_array_is_refused(link, array, options, flaw):
    with pytest.raises(BufferError, match=f"recv: the .* buffer .*{flaw}"):
        link.b.irecv(array(bytes(8), **options))


def test_a_bad_address_fails_alone(link):
    stray = CudaArray(bytes(8))
    stray.__cuda_array_interface__["data"] = (4096, False)
    with pytest.raises(BufferError, match="no memory of a CUDA device"):
        link.a.isend(stray, link.to_b)
    with pytest.raises(weft.Error, match="FI_EFAULT"):
        link.a.send(CudaArray(bytes(8), shape=(1 << 28,)), link.to_b, timeout=PATIENCE)
    link.a.send(CudaArray(b"unused", shape=(0,)), link.to_b, timeout=PATIENCE)
    assert link.b.recv(bytearray(8), timeout=PATIENCE).size == 0


@each_protocol
def test_a_domain_for_host_memory_says_how_to_open_the_other_kind(array):
    with weft.Domain(host=HOST, gpu=False) as domain, pytest.raises(BufferError, match="gpu=True"):
        domain.register(array(bytes(8)))


@pytest.mark.parametrize("gpu, is_loaded", [(None, False), (True, True)])
def test_the_driver_is_loaded_only_when_it_is_asked_for(gpu, is_loaded):
    program = (f"import weft; weft.Domain(host={HOST!r}, gpu={gpu}).endpoint().close();"
               "print('libcuda' in open('/proc/self/maps').read())")
    assert run([sys.executable, "-c", program]) == f"{is_loaded}\n"
