#include "prov/verbs/channel/hello.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {

void warn_of_mismatch(const char* outcome, const std::string& peer, const Hello& theirs) {
  if (theirs.magic != Hello::kMagic) {
    Log().warn("%s %s: it does not speak weft's RDM protocol, of which we have version %u", outcome,
               peer.c_str(), rdm::kWireVersion);
  } else if (theirs.version != rdm::kWireVersion) {
    Log().warn("%s %s: it has version %u of weft's RDM protocol, and we have version %u", outcome,
               peer.c_str(), theirs.version, rdm::kWireVersion);
  } else {
    Log().warn("%s %s: the handshake is not valid in version %u of weft's RDM protocol", outcome,
               peer.c_str(), rdm::kWireVersion);
  }
}

}  // namespace weft::verbs::channel
