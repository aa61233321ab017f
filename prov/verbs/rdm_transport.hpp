#pragma once

#include "prov/rdm/transport.hpp"

namespace weft::verbs {

// An rdm::OpenTransport, for a Domain. Each context of the endpoint gets a channel on the domain's
// device, and before that one in shared memory, unless the settings forbid it.
std::unique_ptr<rdm::Transport> open_rdm_transport(DomainBase& domain, const fi_info& info);

}  // namespace weft::verbs
