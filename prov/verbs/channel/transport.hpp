#pragma once

#include "prov/rdm/transport.hpp"

namespace weft::verbs::channel {

// An rdm::OpenTransport, for a verbs::Domain. Each context of the endpoint gets one Channel.
std::unique_ptr<rdm::Transport> open_transport(DomainBase& domain, const fi_info& info);

}  // namespace weft::verbs::channel
