#pragma once

#include "softverbs/limits.hpp"
#include "softverbs/memory.hpp"

namespace weft::softverbs {

// A UD message, as it travels over a socket to the destination's agent.
struct Datagram {
  struct Header {
    uint32_t source;
    uint32_t destination;
    uint32_t qkey;
    uint32_t immediate;
    uint8_t flags;  // Slot::Flag
    uint8_t service_level;
    bool routed;  // `route` is valid
    ibv_grh route;
  };

  Header header;
  std::array<std::byte, kMtu> payload;
};

// There is one port, so the address only decides whether a message has a routing header.
class Ah : public ibv_ah {
 public:
  Ah(Pd& domain, const ibv_ah_attr& address);

  const ibv_ah_attr& address() const noexcept { return address_; }

 private:
  Use<Pd> pd_use_;
  ibv_ah_attr address_;
};

}  // namespace weft::softverbs
