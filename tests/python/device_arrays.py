"""Arrays on the first CUDA device, exported as GPU libraries do it."""

import ctypes
import weakref
from ctypes import (POINTER, Structure, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8,
                    c_uint16, c_uint32, c_uint64, c_void_p, py_object)

DRIVER = ctypes.CDLL("libcuda.so.1")
CUDA, ROCM = 2, 10


def call(name, *arguments):
    assert getattr(DRIVER, name)(*arguments) == 0, name


def in_context(name, *arguments):
    """The thread has the context only during a call, so the module cannot count on it."""
    call("cuCtxPushCurrent_v2", CONTEXT)
    call(name, *arguments)
    call("cuCtxPopCurrent_v2", byref(c_void_p()))


CONTEXT, STREAM = c_void_p(), c_void_p()
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", byref(CONTEXT), 0)
in_context("cuStreamCreate", byref(STREAM), 1)


class Memory:
    def __init__(self, data):
        self.size, self.address = len(data), c_void_p()
        in_context("cuMemAlloc_v2", byref(self.address), c_size_t(self.size))
        weakref.finalize(self, in_context, "cuMemFree_v2", self.address)
        self.start_filling(data, STREAM)
        in_context("cuStreamSynchronize", STREAM)

    def start_filling(self, data, stream):
        """The stand-in begins a copy only when its stream is waited for."""
        self.source = ctypes.create_string_buffer(data, self.size)
        in_context("cuMemcpyAsync", self.address, self.source, c_size_t(self.size), stream)

    def __bytes__(self):
        copy = ctypes.create_string_buffer(self.size)
        in_context("cuMemcpyAsync", copy, self.address, c_size_t(self.size), None)
        in_context("cuStreamSynchronize", None)
        return copy.raw


class CudaArray(Memory):
    """`coming` is what the library's queued work will leave in it."""

    def __init__(self, data, coming=None, read_only=False, **changes):
        super().__init__(data)
        if coming:
            self.start_filling(coming, STREAM)
        self.__cuda_array_interface__ = {
            "version": 3, "shape": (self.size // 2,), "typestr": "<u2",
            "data": (self.address.value, read_only), "stream": STREAM.value if coming else None,
        } | changes


class Tensor(Structure):
    _fields_ = [("data", c_void_p), ("kind", c_int32), ("device", c_int32), ("axes", c_int32),
                ("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16),
                ("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("offset", c_uint64)]


class VersionedTensor(Structure):
    _fields_ = [("major", c_uint32), ("minor", c_uint32), ("manager", c_void_p),
                ("deleter", c_void_p), ("flags", c_uint64), ("tensor", Tensor)]


CAPSULE_DESTRUCTOR = ctypes.CFUNCTYPE(None, c_void_p)
new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, CAPSULE_DESTRUCTOR)(
    ("PyCapsule_New", ctypes.pythonapi))
exported = {}


@CAPSULE_DESTRUCTOR
def end_export(capsule):
    del exported[capsule]


class OldDlpackArray(Memory):
    def __init__(self, data, coming=None, shape=None, strides=None, kind=CUDA):
        super().__init__(data)
        self.coming, self.kind = coming, kind
        shape = shape or (self.size // 2,)
        extents = c_int64 * len(shape)
        self.tensor = Tensor(self.address.value - 8, kind, 0, len(shape), 1, 16, 1, extents(*shape),
                             extents(*strides) if strides else None, 8)

    def __dlpack_device__(self):
        return self.kind, 0

    def export(self, tensor, name, stream):
        if self.coming:
            self.start_filling(self.coming, c_void_p(stream))
        capsule = new_capsule(ctypes.addressof(tensor), name, end_export)
        exported[id(capsule)] = self, tensor, name
        return capsule

    def __dlpack__(self, stream):
        return self.export(self.tensor, b"dltensor", stream)


class DlpackArray(OldDlpackArray):
    def __init__(self, *arguments, read_only=False, major=1, **options):
        super().__init__(*arguments, **options)
        self.versioned = VersionedTensor(major, 0, None, None, read_only, self.tensor)

    def __dlpack__(self, stream, max_version, copy):
        assert (max_version, copy) == ((1, 0), False)
        return self.export(self.versioned, b"dltensor_versioned", stream)
