#include "array.hpp"

#include <span>
#include <string>
#include <vector>

#include "gpu.hpp"

namespace weft::python {
namespace {

using py::literals::operator""_a;

constexpr const char* kCudaInterface = "__cuda_array_interface__";

// DLPack's kinds of device, and the layout of its tensors.
enum : int32_t { kCpu = 1, kCuda = 2, kCudaHost = 3, kRocmHost = 11, kCudaManaged = 13 };
struct Tensor {
  char* data;
  int32_t device_kind;
  int32_t device;
  int32_t dimensions;
  uint8_t type_code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;  // in elements
  uint64_t byte_offset;
};
struct VersionedTensor {
  static constexpr uint64_t kReadOnly = 1;

  uint32_t major;
  uint32_t minor;
  void* manager;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  Tensor tensor;
};

using Extents = std::span<const int64_t>;

// `step` is the stride of elements that lie side by side. There may be no strides.
void measure(Array& array, Extents shape, Extents strides, size_t element_size, size_t step) {
  array.size = element_size;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (!strides.empty() && shape[axis] != 1 && strides[axis] != static_cast<int64_t>(step))
      array.is_contiguous = false;
    if (shape[axis] < 0 || __builtin_mul_overflow(array.size, shape[axis], &array.size) ||
        array.size > PY_SSIZE_T_MAX)
      throw py::buffer_error("has a shape that no memory can have");
    step *= shape[axis];
  }
  if (array.size == 0) array.is_contiguous = true;
}

void require_gpu(bool may_be_on_gpu) {
  if (!may_be_on_gpu) throw py::buffer_error("is on a GPU: open the domain with gpu=True");
}

// The CPU would crash on an address that is not what it is said to be.
void find_gpu(Array& array) {
  if (array.size == 0) return;
  array.gpu = gpu::device_of(array.data);
  if (!array.gpu) throw py::buffer_error("is in no memory of a CUDA device");
}

void wait_without_gil(const Array& array, uintptr_t stream) {
  if (!array.gpu) return;
  const WithoutGil released;
  gpu::wait_for(*array.gpu, stream);
}

// Before version 1, a library took no other keyword than the stream.
py::capsule take_capsule(py::handle object, const py::object& stream) {
  const py::object dlpack = object.attr("__dlpack__");
  try {
    return dlpack("stream"_a = stream, "max_version"_a = py::make_tuple(1, 0), "copy"_a = false);
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return dlpack("stream"_a = stream);
}

// A capsule that keeps its name also keeps its tensor, until it is dropped.
Array read_capsule(const py::capsule& capsule) {
  Array array{.owners = py::make_tuple(capsule)};
  const Tensor* tensor = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) {
    tensor = capsule.get_pointer<Tensor>();
  } else if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0 &&
             capsule.get_pointer<VersionedTensor>()->major == 1) {
    const auto& versioned = *capsule.get_pointer<VersionedTensor>();
    tensor = &versioned.tensor;
    array.is_read_only = (versioned.flags & VersionedTensor::kReadOnly) != 0;
  } else {
    throw py::buffer_error("has an unknown version of DLPack");
  }
  const size_t bits = size_t{tensor->bits} * tensor->lanes;
  const size_t axes = std::max(tensor->dimensions, 0);
  if (bits % 8 != 0) throw py::buffer_error("has elements that are not whole bytes");
  array.data = tensor->data + tensor->byte_offset;
  measure(array, {tensor->shape, axes}, {tensor->strides, tensor->strides != nullptr ? axes : 0},
          bits / 8, 1);
  return array;
}

// The library makes our stream wait for its own. Where its capsule cannot say that an array is
// read-only, as JAX's are, the other interface may.
Array from_dlpack(py::handle object, bool may_be_on_gpu) {
  const auto [kind, device] = object.attr("__dlpack_device__")().cast<std::pair<int, int>>();
  if (kind == kCpu || kind == kCudaHost || kind == kRocmHost)
    return read_capsule(take_capsule(object, py::none()));
  if (kind != kCuda && kind != kCudaManaged)
    throw py::buffer_error("is neither on the host nor on a CUDA device");
  require_gpu(may_be_on_gpu);
  const gpu::Stream stream(device);
  const py::capsule capsule = take_capsule(object, py::int_(stream.handle()));
  Array array = read_capsule(capsule);
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) {
    const py::object described = py::getattr(object, kCudaInterface, py::none());
    array.is_read_only = !described.is_none() && py::bool_(described["data"][py::int_(1)]);
  }
  find_gpu(array);
  wait_without_gil(array, stream.handle());
  return array;
}

// A type is written as NumPy does, such as "<f4".
size_t element_size(const std::string& type) {
  const char kind = type.size() > 1 ? type[1] : '\0';
  if (kind == 'O') throw py::buffer_error("holds Python objects");
  const size_t count = type.size() > 2 ? std::strtoul(&type[2], nullptr, 10) : 0;
  if (count == 0) throw py::buffer_error("has a typestr that gives no size");
  return kind == 'U' ? 4 * count : count;
}

std::vector<int64_t> to_extents(const py::object& numbers) {
  std::vector<int64_t> extents;
  if (numbers.is_none()) return extents;
  for (const py::handle number : numbers) extents.push_back(number.cast<int64_t>());
  return extents;
}

Array from_cuda_interface(py::handle object, bool may_be_on_gpu) {
  require_gpu(may_be_on_gpu);
  const py::object described = object.attr(kCudaInterface);
  const py::object optional = described.attr("get");
  const auto [address, is_read_only] = described["data"].cast<std::pair<uintptr_t, bool>>();
  const size_t size = element_size(described["typestr"].cast<std::string>());
  const std::vector<int64_t> shape = to_extents(described["shape"]);
  const std::vector<int64_t> strides = to_extents(optional("strides"));
  const py::object stream = optional("stream");
  if (!optional("mask").is_none()) throw py::buffer_error("has a mask");
  if (!strides.empty() && strides.size() != shape.size())
    throw py::buffer_error("has strides that do not fit its shape");
  if (stream.equal(py::int_(0))) throw py::buffer_error("names stream 0, which is ambiguous");
  Array array{py::make_tuple(object), reinterpret_cast<void*>(address), 0, is_read_only};
  measure(array, shape, strides, size, size);
  find_gpu(array);
  if (!stream.is_none()) wait_without_gil(array, stream.cast<uintptr_t>());
  return array;
}

}  // namespace

bool is_array(py::handle object) {
  return py::hasattr(object, "__dlpack__") || py::hasattr(object, kCudaInterface);
}

// DLPack comes first, as PyTorch names no stream in the other.
Array export_array(py::handle object, bool may_be_on_gpu) try {
  return py::hasattr(object, "__dlpack__") ? from_dlpack(object, may_be_on_gpu)
                                           : from_cuda_interface(object, may_be_on_gpu);
} catch (const py::cast_error&) {
  throw py::buffer_error("describes itself with a value of the wrong type");
}

}  // namespace weft::python
