#include "prov/verbs/channel/route_choice.hpp"

namespace weft::verbs::channel {
namespace {

// Keys need no asking for on the ports that the two names are on.
std::vector<Route> first_routes(std::span<const ChosenPort> ours, const Address& name) {
  const FarPort named{name, UINT16_MAX};
  std::vector<Route> routes = routes_between(ours, {&named, 1}, Role::kReach);
  std::stable_partition(routes.begin(), routes.end(),
                        [](const Route& route) { return route.port == 0; });
  return routes;
}

// An association stays on a route for as long as that works, so it never moves to a slow one.
std::vector<Route> later_routes(std::span<const ChosenPort> ours, const Lineage::Ways& ways) {
  const FarPort only{ways.first.to, UINT16_MAX};
  std::vector<Route> routes = routes_between(
      ours, ways.ports.empty() ? std::span(&only, 1) : std::span(ways.ports), Role::kFailover);
  std::erase(routes, ways.first);
  routes.insert(routes.begin(), ways.first);
  if (!ways.cut) return routes;
  std::ranges::stable_sort(routes, {}, [&](const Route& route) {
    return (route.port == ways.cut->port ? 1 : 0) + (route.to == ways.cut->to ? 1 : 0);
  });
  return routes;
}

}  // namespace

std::vector<Route> routes_for(const CmContext& context, const Contact& contact,
                              const Lineage* lineage) {
  if (lineage != nullptr ? !lineage->ways : !context.has_several_ports()) return {};
  const std::span<const ChosenPort> ours = context.domain.ports();
  const std::vector<Route> all = lineage != nullptr ? later_routes(ours, *lineage->ways)
                                                    : first_routes(ours, contact.name.address);
  std::vector<std::optional<bool>> is_up(ours.size());
  std::vector<Route> usable = all;
  std::erase_if(usable, [&](const Route& route) {
    if (!is_up[route.port]) is_up[route.port] = context.is_usable(route.port);
    return !*is_up[route.port];
  });
  return usable.empty() ? std::vector(all.begin(), all.begin() + 1) : usable;
}

bool has_usable_route(const CmContext& context, const Contact& contact, const Lineage& lineage) {
  return lineage.ways && context.is_usable(routes_for(context, contact, &lineage).front().port);
}

}  // namespace weft::verbs::channel
