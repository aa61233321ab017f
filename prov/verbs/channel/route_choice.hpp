#pragma once

#include "prov/verbs/channel/cm_context.hpp"
#include "prov/verbs/channel/contact.hpp"

namespace weft::verbs::channel {

// The routes for a main link, in the order in which to try them. A first link, which has no
// lineage, goes to the peer's name. Empty if that and our own name are all there is.
std::vector<Route> routes_for(const CmContext& context, const Contact& contact,
                              const Lineage* lineage);
// Whether the lineage has one from a port that is up.
bool has_usable_route(const CmContext& context, const Contact& contact, const Lineage& lineage);

}  // namespace weft::verbs::channel
