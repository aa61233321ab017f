#pragma once

#include "core/progress.hpp"
#include "prov/rdm/wire.hpp"

namespace weft::rdm {

class Association;

namespace collective {

// All that the rest of the protocol knows of collectives. Only an endpoint with FI_COLLECTIVE has
// one. As with any event, handling one of the on_ calls sends nothing: advance() does that.
class Listener {
 public:
  // For a kCollective, or a well-formed kRts with that flag. It throws only if memory has run out.
  virtual void on_message(Association& from, const Header& header, Bytes payload) = 0;
  // Takes back a send or a receive that has FI_COLLECTIVE.
  virtual void on_transfer_ended(Held& held, Context& transfer) noexcept = 0;
  virtual void on_link_closed(const Association& association) noexcept = 0;
  // This comes before the association's operations fail.
  virtual void on_association_ended(Association& association) noexcept = 0;

  virtual void advance(Held& held) noexcept = 0;
  // For each tick: finds out whether the members that operations wait for are still there.
  virtual void watch_members(Held& held) noexcept = 0;
  // From now on it starts nothing, reports nothing, and leaves the application's memory alone.
  virtual void stop() noexcept = 0;

 protected:
  ~Listener() = default;
};

}  // namespace collective
}  // namespace weft::rdm
