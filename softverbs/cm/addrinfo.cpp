// Name resolution. It needs no device, and yields one result.

#include <netdb.h>

#include <utility>

#include "softverbs/boundary.hpp"
#include "softverbs/cm/more_calls.hpp"
#include "softverbs/log.hpp"
#include "util/address.hpp"

namespace weft::softverbs {
namespace {

struct AddrInfo : rdma_addrinfo {
  Address source;
  Address destination;
};

// Returns getaddrinfo's code.
int look_up(const char* node, const char* service, const rdma_addrinfo& hints,
            std::optional<Address>& address) {
  if (is_bad_port(service)) {
    warn("service '%s' is not a port from 0 to 65535", service);
    return EAI_SERVICE;
  }
  const addrinfo wanted{.ai_flags = ((hints.ai_flags & RAI_PASSIVE) != 0 ? AI_PASSIVE : 0) |
                                    ((hints.ai_flags & RAI_NUMERICHOST) != 0 ? AI_NUMERICHOST : 0),
                        .ai_family = hints.ai_family,
                        .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int code = getaddrinfo(node, service, &wanted, &found);
  if (code != 0) return code;
  address = Address::parse(found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return address ? 0 : EAI_FAMILY;
}

std::optional<Address> hinted(const sockaddr* address, socklen_t size) noexcept {
  return address != nullptr ? Address::parse(address, size) : std::nullopt;
}

// Either of the two implies the other, and the default is a reliable connection.
void choose_transport(rdma_addrinfo& info, const rdma_addrinfo& hints) noexcept {
  const bool datagrams = hints.ai_qp_type == IBV_QPT_UD || hints.ai_port_space == RDMA_PS_UDP;
  info.ai_qp_type = datagrams ? IBV_QPT_UD : IBV_QPT_RC;
  info.ai_port_space = datagrams ? RDMA_PS_UDP : RDMA_PS_TCP;
  if (hints.ai_qp_type != 0) info.ai_qp_type = hints.ai_qp_type;
  if (hints.ai_port_space != 0) info.ai_port_space = hints.ai_port_space;
}

void publish(const std::optional<Address>& address, Address& storage, sockaddr*& data,
             socklen_t& size) noexcept {
  if (!address) return;
  storage = *address;
  data = storage.data();
  size = storage.size();
}

}  // namespace

int get_addrinfo(const char* node, const char* service, const rdma_addrinfo* hints,
                 rdma_addrinfo** result) {
  const rdma_addrinfo wanted = hints != nullptr ? *hints : rdma_addrinfo{};
  std::optional<Address> source = hinted(wanted.ai_src_addr, wanted.ai_src_len);
  std::optional<Address> destination = hinted(wanted.ai_dst_addr, wanted.ai_dst_len);
  if (node != nullptr || service != nullptr) {
    const bool passive = (wanted.ai_flags & RAI_PASSIVE) != 0;
    const int code = look_up(node, service, wanted, passive ? source : destination);
    if (code != 0) return code;
  } else if (hints == nullptr) {
    errno = EINVAL;
    return -1;
  }
  auto* info = create<AddrInfo>();
  if (info == nullptr) return -1;
  info->ai_flags = wanted.ai_flags;
  info->ai_family = destination ? destination->family()
                    : source    ? source->family()
                                : wanted.ai_family;
  choose_transport(*info, wanted);
  publish(source, info->source, info->ai_src_addr, info->ai_src_len);
  publish(destination, info->destination, info->ai_dst_addr, info->ai_dst_len);
  *result = info;
  return 0;
}

void free_addrinfo(rdma_addrinfo* list) noexcept {
  while (list != nullptr) delete static_cast<AddrInfo*>(std::exchange(list, list->ai_next));
}

}  // namespace weft::softverbs
