#pragma once

#include "prov/rdm/stripes/paths.hpp"

// The sender's side of a striped rendezvous. The RTS exposes all of the message on the main link,
// and says where its head ends. Each share of the rest is also exposed on a side link, and offered
// by a packet on that link, which cannot arrive before its key works. The receiver may ignore any.
namespace weft::rdm {

Cut plan_offers(Paths& paths, const Context& send) noexcept;
// For a send whose RTS has gone. What cannot be offered is left to the main link.
void make_offers(Held& held, Paths& paths, Context& send, const Cut& cut) noexcept;
// Revokes the keys. Call it after each poll, until the send has no pieces.
void withdraw_offers(Held& held, Paths& paths, const Context& send) noexcept;

}  // namespace weft::rdm
