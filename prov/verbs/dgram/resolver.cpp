#include "prov/verbs/dgram/resolver.hpp"

namespace weft::verbs::dgram {

// The queue pair needs a device, which a wildcard does not name.
void Resolver::bind(const Address& address) {
  const Address local = domain_.interface().narrow(address);
  const std::lock_guard guard(cm_.mutex());
  if (local == name_) return;
  CmId id(cm_, device().api, *this, dscp_, RDMA_PS_UDP);
  id.bind(local);
  name_ = id.local();
  id_ = std::move(id);
}

ibv_qp* Resolver::create_qp(const ibv_qp_init_attr& attr) {
  const std::lock_guard guard(cm_.mutex());
  return id_.create_qp(device(), domain_.protection().pd.get(), attr);
}

void Resolver::listen() {
  const std::lock_guard guard(cm_.mutex());
  id_.listen(SOMAXCONN);
}

void Resolver::close() noexcept {
  const std::lock_guard guard(cm_.mutex());
  lookups_.clear();
  id_ = {};
}

void Resolver::on_event(const CmEvent& event) {
  if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) CmId(event).answer_lookup(id_.qp()->qp_num);
}

void Resolver::resolve(const Address& peer) {
  const std::lock_guard guard(cm_.mutex());
  Lookup& lookup = lookups_.emplace_back(*this, peer);
  const Status status =
      attempt([&] { lookup.id = CmId(cm_, device().api, lookup, dscp_, RDMA_PS_UDP); });
  if (status != Status::kOk) return complete(lookup, status, {});
  const std::chrono::seconds timeout(domain_.settings().peer_timeout);
  on_route(lookup, lookup.route.start(name_.with_port(0), peer, timeout));
}

void Resolver::on_lookup_event(Lookup& lookup, const CmEvent& event) {
  if (RouteLookup::concerns(event)) return on_route(lookup, lookup.route.on_event(event));
  if (event.type == RDMA_CM_EVENT_ESTABLISHED)
    return complete(lookup, Status::kOk, event.datagrams);
  complete(lookup, event.cause(), {});
}

void Resolver::on_route(Lookup& lookup, Status status) {
  if (status == Status::kAgain) return;
  if (status == Status::kOk) status = attempt([&] { lookup.id.connect(cm_, device(), {}); });
  if (status != Status::kOk) complete(lookup, status, {});
}

void Resolver::complete(Lookup& lookup, Status status, const rdma_ud_param& destination) {
  results_.push_back({lookup.peer, status, destination});
  lookups_.remove_if([&](const Lookup& other) { return &other == &lookup; });
  domain_.engine().schedule_flush();
  domain_.engine().wake();
}

std::vector<Resolver::Result> Resolver::take_results() {
  const std::lock_guard guard(cm_.mutex());
  return std::exchange(results_, {});
}

}  // namespace weft::verbs::dgram
