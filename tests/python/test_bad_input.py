"""Each refusal names its cause."""

import pickle

import numpy as np
import pytest
from support import HOST, PATIENCE

import weft


def test_an_unknown_device_lists_the_known():
    assert "soft0" in weft.devices()
    with pytest.raises(weft.Error, match="FI_ENODATA.*no device 'mlx9'; there is .*soft0"):
        weft.Domain("mlx9")


@pytest.mark.parametrize("host", ["203.0.113.9", "not an address"])
def test_a_host_must_be_the_device_s(host):
    with pytest.raises(weft.Error, match=f"'{host}' is not an IP address of soft0"):
        weft.Domain("soft0", host=host)


def test_names_are_text():
    with pytest.raises(TypeError, match="device must be a str or None, not int"):
        weft.Domain(0)
    with pytest.raises(ValueError, match="host has a null character"):
        weft.Domain(host=HOST + "\0")


@pytest.mark.parametrize("address, error, cause", [
    (b"", ValueError, "has 0 bytes, and those of this domain have 16"),
    (bytes(28), ValueError, "has 28 bytes"),
    (b"\xff" * 16, ValueError, "not an endpoint's address"),
    (("127.0.0.1", 1), TypeError, "address must be bytes or a str, not tuple"),
])
def test_a_malformed_address(domain, address, error, cause):
    endpoint = domain.endpoint()
    with pytest.raises(error, match=cause):
        endpoint.add_peer(address)
    assert endpoint.add_peer(endpoint.address) == 0


@pytest.mark.parametrize("buffer, error, cause", [
    (np.zeros(8)[::2], BufferError, "the numpy.ndarray buffer is not contiguous"),
    (memoryview(bytearray(8))[::-1], BufferError, "the memoryview buffer is not contiguous"),
    (np.array([None]), BufferError, "the numpy.ndarray buffer holds Python objects"),
    ("text", TypeError, "buffer must be bytes-like, not str"),
])
def test_an_unusable_buffer(link, buffer, error, cause):
    with pytest.raises(error, match="recv: " + cause):
        link.a.irecv(buffer)
    with pytest.raises(error, match="send: " + cause):
        link.a.isend(buffer, link.to_b)
    with pytest.raises(error, match="register: " + cause):
        link.far.register(buffer)


@pytest.mark.parametrize("buffer", [
    np.zeros((2, 3)).T, np.zeros((2, 3), order="F"), memoryview(np.zeros((2, 3)).T),
    np.zeros((2, 3), "datetime64[s]").T, np.zeros((2, 3, 2)).swapaxes(0, 1), np.zeros(6)[::-1],
])
def test_a_buffer_that_is_not_in_c_order_is_refused_with_the_cure(link, buffer):
    copy, fill = r"numpy.ascontiguousarray\(buffer\)", r"numpy.empty\(buffer.shape"
    with link.far.register(bytearray(96)) as region:
        for name, cure, rest in [("send", copy, [link.to_b]), ("recv", fill, []),
                                 ("write", copy, [link.to_b, region.handle]),
                                 ("read", fill, [link.to_b, region.handle])]:
            for form, options in [("i", {}), ("", {"timeout": 0})]:
                with pytest.raises(BufferError, match=f"^{name}: .* in C order: .*{cure}"):
                    getattr(link.a, form + name)(buffer, *rest, **options)
    with pytest.raises(BufferError, match=f"^register: .* in C order: .*{copy}"):
        link.far.register(buffer)


def test_a_read_only_buffer_cannot_be_filled(link):
    with pytest.raises(BufferError, match="recv: the bytes buffer is read-only"):
        link.a.recv(b"1234", timeout=0)
    with link.far.register(bytes(8)) as region:
        with pytest.raises(BufferError, match="read: the numpy.ndarray buffer is read-only"):
            link.a.iread(np.frombuffer(bytes(8)), link.to_b, region.handle)
        with pytest.raises(ValueError, match="write: the region is read-only"):
            link.a.iwrite(b"x", link.to_b, region.handle)
        with pytest.raises(ValueError, match="fetch_add: the region is read-only"):
            link.a.ifetch_add(1, link.to_b, region.handle)


@pytest.mark.parametrize("options, error, cause", [
    ({"peer": 2}, ValueError, r"peer must be a number that .*add_peer\(\) returned, not 2"),
    ({"peer": -1}, ValueError, "peer must be .* not -1"),
    ({"peer": bytes(16)}, TypeError, r"peer must be .*add_peer\(\) returned, not bytes"),
    ({"tag": 2**64}, ValueError, r"tag must be from 0 to 2\*\*64 - 1"),
    ({"tag": 1.5}, TypeError, "tag must be an integer, not float"),
    ({"timeout": -1}, ValueError, "timeout must be 0 or more seconds, not -1"),
    ({"timeout": float("nan")}, ValueError, "timeout must be 0 or more seconds, not nan"),
    ({"timeout": "1"}, TypeError, "timeout must be a float or None, not str"),
])
def test_a_bad_argument_sends_nothing(link, options, error, cause):
    with pytest.raises(error, match=cause):
        link.a.send(b"bad", **{"peer": link.to_b, "timeout": PATIENCE, **options})
    link.a.send(b"", link.to_b, timeout=PATIENCE)
    assert link.b.recv(bytearray(3), timeout=PATIENCE).size == 0


@pytest.mark.parametrize("args, options, cause", [
    ((b"",), {}, "is missing the argument 'peer'"),
    ((), {"peer": 0}, "is missing the argument 'buffer'"),
    ((b"", 0, 0, 1.0), {}, "takes at most 3 positional arguments, not 4"),
    ((b"", 0), {"peer": 0}, "got multiple values for argument 'peer'"),
    ((b"", 0), {"tags": 0}, "got an unexpected keyword argument 'tags'"),
    ((b"", 0), {"t\xe4g": 0}, "got an unexpected keyword argument 't\xe4g'"),
])
def test_a_call_that_does_not_fit_the_signature(link, args, options, cause):
    with pytest.raises(TypeError, match=r"^send\(\) " + cause):
        link.a.send(*args, **options)


def test_a_transfer_needs_a_real_endpoint(domain):
    with pytest.raises(TypeError, match="doesn't apply to a .*Domain"):
        weft.Endpoint.send(domain, b"", 0)
    with pytest.raises(TypeError, match="has not been initialized"):
        weft.Endpoint.__new__(weft.Endpoint).send(b"", 0)


def test_an_access_must_fit_its_region(link):
    with link.far.register(np.zeros(2)) as region:
        for offset in (9, 17, 2**64 - 1):
            with pytest.raises(ValueError, match=f"8 bytes at offset {offset} do not fit .* 16"):
                link.a.iwrite(bytes(8), link.to_b, region.handle, offset)
        with pytest.raises(ValueError, match="offset 4 is not aligned"):
            link.a.ifetch_add(1, link.to_b, region.handle, 4)
        with pytest.raises(ValueError, match="value must be from"):
            link.a.ifetch_add(2**63, link.to_b, region.handle)
        with pytest.raises(TypeError, match="handle must be a weft.RegionHandle, not .*Region"):
            link.a.iwrite(b"x", link.to_b, region)


@pytest.mark.parametrize("fields, cause", [
    ((), "it has 0 fields"),
    ((1, 2, 3, True, 5), "it has 5 fields"),
    (("1", 2, 3, True), "its address is '1'"),
    ((1, 2**64, 3, True), "its key is 18446744073709551616"),
    ((1, 2, -3, True), "its size is -3"),
    ((2**64 - 1, 2, 3, True), "it reaches beyond the address space"),
    ((1, 2, 3, None), "its writable flag is None"),
])
def test_a_malformed_pickled_handle(fields, cause):
    class Damaged:
        def __reduce__(self):
            return weft.RegionHandle, fields

    with pytest.raises(ValueError, match="malformed region handle: " + cause):
        pickle.loads(pickle.dumps(Damaged()))
