#pragma once

#include <map>

#include "core/av.hpp"
#include "prov/verbs/dgram/resolver.hpp"

namespace weft::verbs::dgram {

// How datagrams reach one address.
struct Route {
  Address address;
  ibv_ah* handle = nullptr;  // Null until a lookup has succeeded.
  uint32_t qp_number = 0;
  uint32_t qkey = 0;
  Status failure = Status::kOk;  // The status of the last lookup.
  bool resolving = false;
  Deadline expiry{std::chrono::seconds(0)};
};

// An endpoint's cache of routes. A peer that restarts has another queue pair, so a route that is in
// use is looked up again every few seconds, and after a removal from the AV.
class Routes {
 public:
  Routes(const ProtectionDomain& rail, Resolver& resolver) noexcept
      : rail_(rail), resolver_(resolver) {}

  // Starts a lookup if the route is unknown or has expired. Returns null, with a log line, if the
  // index is not in the AV.
  Route* find(Av& av, fi_addr_t index);
  // Applies the results of the lookups that have ended.
  void update();

 private:
  ibv_ah* handle_for(ibv_ah_attr attr);

  const ProtectionDomain& rail_;
  Resolver& resolver_;
  uint64_t generation_ = 0;
  std::vector<Route*> by_index_;
  std::map<Address, Route> by_address_;
  // The peers on one host share an address handle. None is destroyed before the endpoint closes,
  // because a posted send may still be using it.
  std::map<std::tuple<uint64_t, uint64_t, uint16_t, uint8_t>, Handle<ibv_ah>> handles_;
};

}  // namespace weft::verbs::dgram
