#include "prov/verbs/channel/hello.hpp"

#include <sys/random.h>

#include "core/log.hpp"
#include "util/fd.hpp"

namespace weft::verbs::channel {

uint64_t Hello::random_name() {
  uint64_t name = 0;
  if (getrandom(&name, sizeof name, 0) < 0) throw_errno(errno, "getrandom");
  return name | 1;
}

void Hello::put_name(const Address& name) noexcept {
  port_of_name = name.port();
  copy_bytes(reinterpret_cast<std::byte*>(this) + offsetof(Hello, generation), name.host().data(),
             name.host().size());
}

Address Hello::take_name(int family) noexcept {
  const size_t size = family == AF_INET ? sizeof(in_addr) : sizeof(in6_addr);
  const Address name =
      Address::from_host(bytes_of(*this).subspan(offsetof(Hello, generation), size), port_of_name);
  key = generation = handover = 0;
  return name;
}

void warn_of_mismatch(const char* outcome, const std::string& peer, const Hello& theirs) {
  if (theirs.magic != Hello::kMagic) {
    Log().warn("%s %s: it does not speak weft's RDM protocol, of which we have version %u", outcome,
               peer.c_str(), rdm::kWireVersion);
  } else if (theirs.version != rdm::kWireVersion) {
    Log().warn("%s %s: it has version %u of weft's RDM protocol, and we have version %u", outcome,
               peer.c_str(), theirs.version, rdm::kWireVersion);
  } else {
    Log().warn("%s %s: the handshake is not valid in version %u of weft's RDM protocol", outcome,
               peer.c_str(), rdm::kWireVersion);
  }
}

}  // namespace weft::verbs::channel
