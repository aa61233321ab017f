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
  if (!route->resolving && (route->handle == nullptr || route->expiry.passed())) {
    resolver_.resolve(route->address);
    route->resolving = true;
  }
  return route;
}

void Routes::update() {
  for (const Resolver::Result& result : resolver_.take_results()) {
    Route& route = by_address_[result.peer];
    route.resolving = false;
    route.handle = nullptr;
    route.failure = result.status;
    if (result.status == Status::kOk) {
      route.failure = attempt([&] { route.handle = handle_for(result.destination.ah_attr); });
    } else {
      Log().warn("cannot reach %s: %s", result.peer.text().c_str(), describe(result.status));
    }
    route.qp_number = result.destination.qp_num;
    route.qkey = result.destination.qkey;
    route.expiry = Deadline(kRouteLifetime);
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
