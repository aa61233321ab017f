#include "core/info.hpp"

#include <arpa/inet.h>
#include <netdb.h>

#include <cstdlib>
#include <string_view>

#include "core/object.hpp"

namespace weft {
namespace {

void* duplicate(const void* data, size_t size) {
  void* copy = std::malloc(size);
  if (copy == nullptr) throw std::bad_alloc();
  return std::memcpy(copy, data, size);
}

void set_address(void*& field, size_t& size, const Address& address) {
  std::free(std::exchange(field, duplicate(address.data(), address.size())));
  size = address.size();
}

bool accept_service(const char* service) {
  if (!is_bad_port(service)) return true;
  Log().warn("service '%s' is not a port: it must be 0 to 65535, or a service's name", service);
  return false;
}

std::vector<Address> look_up(const char* node, const char* service, uint64_t flags) {
  if (!accept_service(service)) return {};
  const addrinfo hints{.ai_flags = ((flags & FI_SOURCE) != 0 ? AI_PASSIVE : 0) |
                                   ((flags & FI_NUMERICHOST) != 0 ? AI_NUMERICHOST : 0),
                       .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(node, service, &hints, &first)) {
    Log().warn("cannot resolve node '%s', service '%s': %s", node != nullptr ? node : "",
               service != nullptr ? service : "", gai_strerror(error));
    return {};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* found = first; found != nullptr; found = found->ai_next) {
    if (auto address = Address::parse(found->ai_addr, found->ai_addrlen)) {
      addresses.push_back(*address);
    }
  }
  return addresses;
}

}  // namespace

Info copy_info(const fi_info* info) {
  Info copy(fi_dupinfo(info));
  if (!copy) throw std::bad_alloc();
  return copy;
}

const fi_info& complete_info(const fi_info* info) {
  required(info, "info");
  required(info->tx_attr, "info->tx_attr");
  required(info->rx_attr, "info->rx_attr");
  required(info->ep_attr, "info->ep_attr");
  required(info->domain_attr, "info->domain_attr");
  required(info->fabric_attr, "info->fabric_attr");
  return *info;
}

void set_text(char*& field, const std::string& text) {
  std::free(std::exchange(field, static_cast<char*>(duplicate(text.c_str(), text.size() + 1))));
}

void set_source(fi_info& info, const Address& address) {
  set_address(info.src_addr, info.src_addrlen, address);
  info.addr_format = address.family() == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
}

void set_destination(fi_info& info, const Address& address) {
  set_address(info.dest_addr, info.dest_addrlen, address);
}

Address parse_address(const void* data, size_t size) {
  const std::optional<Address> address = Address::parse(data, size);
  if (!address) Log().fail(Status::kInvalid, "an address is not a sockaddr_in or sockaddr_in6");
  return *address;
}

std::optional<Address> source_of(const fi_info& info) {
  if (info.src_addr == nullptr) return std::nullopt;
  return parse_address(info.src_addr, info.src_addrlen);
}

std::optional<Address> destination_of(const fi_info& info) {
  if (info.dest_addr == nullptr) return std::nullopt;
  return parse_address(info.dest_addr, info.dest_addrlen);
}

Status export_address(const Address& address, void* buffer, size_t* size) {
  const size_t room = std::exchange(required(size, "addrlen"), address.size());
  if (buffer == nullptr) return Status::kTooSmall;
  copy_bytes(buffer, address.data(), std::min<size_t>(room, address.size()));
  return room < address.size() ? Status::kTooSmall : Status::kOk;
}

std::string address_uri(const Address& address) {
  return (address.family() == AF_INET ? "fi_sockaddr_in://" : "fi_sockaddr_in6://") +
         address.text();
}

std::vector<Address> resolve(const char* node, const char* service, uint64_t flags) {
  std::string_view text = node != nullptr ? node : "";
  const size_t scheme = text.find("://");
  if (!text.starts_with("fi_sockaddr") || scheme == text.npos) return look_up(node, service, flags);
  // An address string has its own port, but a bad service beside it is still an error.
  if (service != nullptr && look_up(nullptr, service, 0).empty()) return {};
  text.remove_prefix(scheme + 3);
  const size_t colon = text.find(':', text.starts_with('[') ? text.find(']') : 0);
  const std::string port(colon == text.npos ? "0" : text.substr(colon + 1));
  text = text.substr(0, colon);
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  return look_up(text.empty() ? nullptr : std::string(text).c_str(), port.c_str(), flags);
}

std::string nth_host(const std::string& first, size_t steps) {
  if (steps == 0) return first;
  std::array<std::byte, sizeof(in6_addr)> host{};
  for (const int family : {AF_INET, AF_INET6}) {
    if (inet_pton(family, first.c_str(), host.data()) != 1) continue;
    const size_t size = family == AF_INET ? sizeof(in_addr) : sizeof(in6_addr);
    for (size_t i = size; i-- > 0; steps >>= 8) {
      steps += static_cast<size_t>(host[i]);
      host[i] = static_cast<std::byte>(steps);
    }
    return Address::from_host({host.data(), size}, 0).host_text();
  }
  constexpr size_t kMostDigits = 9;
  const size_t stem = first.find_last_not_of("0123456789") + 1;
  const size_t digits = first.size() - stem;
  if (digits == 0 || digits > kMostDigits) {
    Log().fail(Status::kInvalid, "node '%s' does not end in a number of up to %zu digits",
               first.c_str(), kMostDigits);
  }
  const std::string number = std::to_string(std::stoul(first.substr(stem)) + steps);
  return first.substr(0, stem).append(digits - std::min(digits, number.size()), '0') + number;
}

}  // namespace weft
