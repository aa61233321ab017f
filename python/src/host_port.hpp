#pragma once

#include <string>

// An endpoint's address is the bytes of a sockaddr. As text it is "host:port", with an IPv6 address
// in brackets.

namespace weft::python {

// `like` is an address of the family wanted, and `caller` names the method in errors. It releases
// the GIL to look the host up.
std::string resolve(const std::string& text, const std::string& like, const char* caller);

std::string host_of(const std::string& address);
std::string host_port_of(const std::string& address);

}  // namespace weft::python
