#pragma once

#include <map>

#include "core/av.hpp"
#include "prov/verbs/dgram/resolver.hpp"

namespace weft::verbs::dgram {

// How datagrams reach one address.
struct Route {
  Address address;
  ibv_ah* handle = nullptr;  // null until it is known
  uint32_t qp_number = 0;
  uint32_t qkey = 0;
  Status failure = Status::kOk;  // of the last lookup
  bool asking = false;
  Deadline stale{std::chrono::seconds(0)};
};

// The routes of an endpoint. One that is in use is looked up again every few seconds, and after a
// removal from the AV, since a peer that restarts has another queue pair.
class Routes {
 public:
  Routes(const Protection& rail, Resolver& resolver) noexcept : rail_(rail), resolver_(resolver) {}

  // Null, with a log line, if the index is not in the AV.
  Route* find(Av& av, fi_addr_t index);
  void take_answers();

 private:
  ibv_ah* handle_for(ibv_ah_attr attr);

  const Protection& rail_;
  Resolver& resolver_;
  uint64_t generation_ = 0;
  std::vector<Route*> by_index_;
  std::map<Address, Route> by_address_;
  // Shared by the peers of a host, and kept to the end, as a send may still be using one.
  std::map<std::tuple<uint64_t, uint64_t, uint16_t, uint8_t>, Handle<ibv_ah>> handles_;
};

}  // namespace weft::verbs::dgram
