#pragma once

#include <optional>
#include <string>

#include "endpoint.hpp"

// Conversions whose errors name the argument. pybind11's own would only list the signature.

namespace weft::python {

uint64_t to_unsigned(py::handle value, const char* name);
int64_t to_signed(py::handle value, const char* name);
std::optional<std::string> to_optional_text(py::handle value, const char* name);
std::string to_address(py::handle value);
fi_addr_t to_peer(py::handle value, const Endpoint& endpoint);
Deadline to_deadline(py::handle timeout);

Remote to_remote(py::handle handle);
py::object to_handle(const Remote& remote);

}  // namespace weft::python
