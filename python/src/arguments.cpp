#include "arguments.hpp"

#include <cstring>
#include <utility>

#include "host_port.hpp"

namespace weft::python {
namespace {

[[noreturn]] void wrong_type(py::handle value, const char* name, const char* wanted) {
  PyErr_Clear();
  throw py::type_error(std::string(name) + " must be " + wanted + ", not " +
                       Py_TYPE(value.ptr())->tp_name);
}

[[noreturn]] void wrong_value(py::handle value, const char* name, const char* wanted) {
  PyErr_Clear();
  throw py::value_error(std::string(name) + " must be " + wanted + ", not " +
                        std::string(py::repr(value)));
}

template <class Number>
Number to_number(py::handle value, const char* name, Number convert(PyObject*), const char* range) {
  const auto index = py::reinterpret_steal<py::object>(PyNumber_Index(value.ptr()));
  if (!index) wrong_type(value, name, "an integer");
  const Number number = convert(index.ptr());
  if (number == static_cast<Number>(-1) && PyErr_Occurred() != nullptr) {
    wrong_value(value, name, range);
  }
  return number;
}

// False unless the array has one dimension of this type, and no negative item.
template <class Item>
bool copy_items(const py::buffer_info& array, std::vector<uint64_t>& items) {
  const char* const formats = std::is_signed_v<Item> ? "ilq" : "ILQ";
  if (array.ndim != 1 || array.itemsize != sizeof(Item) || array.format.size() != 1 ||
      std::strchr(formats, array.format[0]) == nullptr) {
    return false;
  }
  items.resize(array.size);
  for (py::ssize_t i = 0; i < array.size; ++i) {
    Item item;
    std::memcpy(&item, static_cast<const char*>(array.ptr) + i * array.strides[0], sizeof item);
    if (std::cmp_less(item, 0)) return false;
    items[i] = item;
  }
  return true;
}

py::handle handle_class() {
  static py::handle type;  // not a guarded initializer, under which an import could deadlock
  if (!type) type = py::object(py::module_::import("weft._handle").attr("RegionHandle")).release();
  return type;
}

}  // namespace

uint64_t to_unsigned(py::handle value, const char* name) {
  return to_number(value, name, PyLong_AsUnsignedLongLong, "from 0 to 2**64 - 1");
}

int64_t to_signed(py::handle value, const char* name) {
  return to_number(value, name, PyLong_AsLongLong, "from -2**63 to 2**63 - 1");
}

// Bytes are refused: they would be packed offsets, and be taken for small ones.
std::vector<uint64_t> to_offsets(py::handle value, const char* name) {
  PyObject* const object = value.ptr();
  if (PySequence_Check(object) == 0 || PyBytes_Check(object) || PyByteArray_Check(object))
    wrong_type(value, name, "a sequence or array of integers");
  std::vector<uint64_t> offsets;
  if (PyObject_CheckBuffer(object) != 0) {
    const py::buffer_info array = py::reinterpret_borrow<py::buffer>(value).request();
    if (copy_items<int64_t>(array, offsets) || copy_items<uint64_t>(array, offsets) ||
        copy_items<int32_t>(array, offsets) || copy_items<uint32_t>(array, offsets)) {
      return offsets;
    }
  }
  offsets.clear();
  const std::string item_name = std::string("each of ") + name;
  for (const py::handle item : value) offsets.push_back(to_unsigned(item, item_name.c_str()));
  return offsets;
}

std::optional<std::string> to_optional_text(py::handle value, const char* name) {
  if (value.is_none()) return std::nullopt;
  if (!PyUnicode_Check(value.ptr())) wrong_type(value, name, "a str or None");
  return py::reinterpret_borrow<py::str>(value);
}

std::string to_address(py::handle value, const std::string& like) {
  if (PyUnicode_Check(value.ptr())) return resolve(py::str(value), like, "add_peer");
  if (PyObject_CheckBuffer(value.ptr()) == 0) wrong_type(value, "address", "bytes or a str");
  Buffer bytes;
  bytes.acquire(value, Buffer::Use::kRead, "add_peer", false);
  return {static_cast<const char*>(bytes.data()), bytes.size()};
}

std::string to_listening_address(py::handle value, const std::string& like) {
  if (!PyUnicode_Check(value.ptr())) wrong_type(value, "address", "a str");
  return resolve(py::str(value), like, "listen");
}

PeerPtr to_peer(py::handle value, const Endpoint& endpoint) {
  constexpr const char* kWanted = "a number that this endpoint's add_peer() returned";
  if (PyIndex_Check(value.ptr()) == 0) wrong_type(value, "peer", kWanted);
  const uint64_t number = to_number(value, "peer", PyLong_AsUnsignedLongLong, kWanted);
  if (PeerPtr peer = endpoint.peers().find(number)) return peer;
  if (!endpoint.peers().was_removed(number)) wrong_value(value, "peer", kWanted);
  throw py::value_error("peer " + std::to_string(number) + " has been removed");
}

Deadline to_deadline(py::handle timeout) {
  constexpr double kForever = 1e9;  // 31 years, and far from overflowing the clock
  if (timeout.is_none()) return kNever;
  const double seconds = PyFloat_AsDouble(timeout.ptr());
  if (PyErr_Occurred() != nullptr) wrong_type(timeout, "timeout", "a float or None");
  if (!(seconds >= 0)) wrong_value(timeout, "timeout", "0 or more seconds");
  if (seconds >= kForever) return kNever;
  return Clock::now() + std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(seconds));
}

Remote to_remote(py::handle handle) {
  if (!py::isinstance(handle, handle_class())) wrong_type(handle, "handle", "a weft.RegionHandle");
  const auto [address, key, size, writable] =
      handle.attr("_fields").cast<std::tuple<uint64_t, uint64_t, uint64_t, bool>>();
  return {address, key, size, writable};
}

py::object to_handle(const Remote& remote) {
  return handle_class()(remote.address, remote.key, remote.size, remote.writable);
}

}  // namespace weft::python
