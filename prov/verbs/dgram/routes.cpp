#include "prov/verbs/dgram/routes.hpp"

namespace weft::verbs::dgram {
namespace {

constexpr std::chrono::seconds kRouteLifetime{5};

}  // namespace

Route* Routes::find(Av& av, fi_addr_t index) {
  if (const uint64_t now = av.generation(); std::exchange(generation_, now) != now) {
    by_index_.clear();
  }
  index = av.index_of(index);
  Route* route = index < by_index_.size() ? by_index_[index] : nullptr;
  if (route == nullptr) {
    const std::optional<Address> address = av.find(index);
    if (!address) {
      Log().warn("address %" PRIu64 " is not in the AV", index);
      return nullptr;
    }
    by_index_.resize(std::max<size_t>(by_index_.size(), index + 1));
    route = by_index_[index] = &by_address_[*address];
    route->address = *address;
    route->handle = nullptr;
  }
  if (!route->asking && (route->handle == nullptr || route->stale.passed())) {
    resolver_.ask(route->address);
    route->asking = true;
  }
  return route;
}

void Routes::take_answers() {
  for (const Resolver::Answer& answer : resolver_.take_answers()) {
    Route& route = by_address_[answer.peer];
    route.asking = false;
    route.handle = nullptr;
    route.failure = answer.status;
    if (answer.status == Status::kOk) {
      route.failure = attempt([&] { route.handle = handle_for(answer.destination.ah_attr); });
    } else {
      Log().warn("cannot reach %s: %s", answer.peer.text().c_str(), describe(answer.status));
    }
    route.qp_number = answer.destination.qp_num;
    route.qkey = answer.destination.qkey;
    route.stale = Deadline(kRouteLifetime);
  }
}

ibv_ah* Routes::handle_for(ibv_ah_attr attr) {
  const auto& gid = attr.grh.dgid.global;
  Handle<ibv_ah>& handle = handles_[{gid.subnet_prefix, gid.interface_id, attr.dlid, attr.sl}];
  const Api& api = rail_.device.api;
  if (!handle) handle = own(api.create_ah(rail_.pd.get(), &attr), api.destroy_ah, "ibv_create_ah");
  return handle.get();
}

}  // namespace weft::verbs::dgram
