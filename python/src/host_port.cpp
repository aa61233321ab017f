#include "host_port.hpp"

#include <netdb.h>
#include <rdma/fi_errno.h>

#include <charconv>
#include <memory>
#include <utility>

#include "errors.hpp"
#include "gil.hpp"

namespace weft::python {
namespace {

sockaddr_storage to_sockaddr(const std::string& address) noexcept {
  sockaddr_storage storage{};
  address.copy(reinterpret_cast<char*>(&storage), sizeof storage);
  return storage;
}

std::pair<std::string, std::string> numeric_name(const std::string& address) {
  const sockaddr_storage storage = to_sockaddr(address);
  char host[NI_MAXHOST];
  char port[NI_MAXSERV];
  const int status = getnameinfo(reinterpret_cast<const sockaddr*>(&storage),
                                 static_cast<socklen_t>(address.size()), host, sizeof host, port,
                                 sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
  if (status != 0) throw Failure(FI_EINVAL, std::string("getnameinfo: ") + gai_strerror(status));
  return {host, port};
}

// getaddrinfo would take 65537 for port 1.
bool is_port(const std::string& text) noexcept {
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), port);
  return error == std::errc() && end == text.data() + text.size();
}

// The host is empty if the text is malformed.
std::pair<std::string, std::string> split(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos || text.find('\0') != std::string::npos) return {};
  const std::string host = text.substr(0, colon);
  const std::string port = text.substr(colon + 1);
  if (!is_port(port)) return {};
  if (host.starts_with('[') && host.ends_with(']')) return {host.substr(1, host.size() - 2), port};
  return {host.find(':') == std::string::npos ? host : "", port};
}

}  // namespace

std::string resolve(const std::string& text, const std::string& like, const char* caller) {
  const std::string title = caller + (": " + std::string(py::repr(py::str(text))));
  const auto [host, port] = split(text);
  if (host.empty()) {
    throw py::value_error(title +
                          " is not host:port or [IPv6 address]:port, with a port up to 65535");
  }
  const addrinfo hints{.ai_flags = AI_NUMERICSERV,
                       .ai_family = to_sockaddr(like).ss_family,
                       .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  int status = 0;
  {
    const WithoutGil released;
    status = getaddrinfo(host.c_str(), port.c_str(), &hints, &first);
  }
  if (status != 0) {
    throw Failure(FI_EADDRNOTAVAIL,
                  title + " has no " + (hints.ai_family == AF_INET ? "IPv4" : "IPv6") +
                      " address, which this domain needs: " + gai_strerror(status));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> found(first, freeaddrinfo);
  std::string address(reinterpret_cast<const char*>(found->ai_addr), found->ai_addrlen);
  if (const std::string number = host_of(address); number == "0.0.0.0" || number == "::") {
    throw py::value_error(title + " stands for any host, and an endpoint has one address");
  }
  return address;
}

std::string host_of(const std::string& address) { return numeric_name(address).first; }

std::string host_port_of(const std::string& address) {
  const auto [host, port] = numeric_name(address);
  return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" + port;
}

}  // namespace weft::python
