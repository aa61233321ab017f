#pragma once

#include <optional>
#include <string>
#include <vector>

#include "endpoint.hpp"

// Conversions whose errors name the argument. pybind11's own would only list the signature.

namespace weft::python {

uint64_t to_unsigned(py::handle value, const char* name);
int64_t to_signed(py::handle value, const char* name);
// A sequence of integers. An array of native 32- or 64-bit ones takes no Python call for each.
std::vector<uint64_t> to_offsets(py::handle value, const char* name);
std::optional<std::string> to_optional_text(py::handle value, const char* name);
// These two may release the GIL. `like` is an address of the same domain.
std::string to_address(py::handle value, const std::string& like);
std::string to_listening_address(py::handle value, const std::string& like);
PeerPtr to_peer(py::handle value, const Endpoint& endpoint);
Deadline to_deadline(py::handle timeout);

Remote to_remote(py::handle handle);
py::object to_handle(const Remote& remote);

}  // namespace weft::python
