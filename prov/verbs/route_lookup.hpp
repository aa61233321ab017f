#pragma once

#include "prov/verbs/cm_id.hpp"

namespace weft::verbs {

// Whether a call that looks for an address or a route may succeed if it is made again. That is so
// while a subnet manager takes over, or an interface comes up.
inline bool is_passing(Status status) noexcept {
  return status == Status::kAgain || status == Status::kTimedOut ||
         status == Status::kHostUnreachable || status == from_errno(ENETUNREACH);
}

// The time before the next attempt, after `failures` in a row. It grows, and differs between
// processes, so that thousands of them do not keep a subnet administrator busy together.
std::chrono::milliseconds pause_after(uint32_t failures) noexcept;

// Resolves the address and the route of an id. Both fail now and then under load, so it tries until
// a deadline, with the timer of the id's handler. Under the CmService's mutex.
//
// Each call returns kOk once the id has its route, kAgain before that, or else the final failure.
class RouteLookup {
 public:
  RouteLookup(CmService& cm, CmHandler& handler, CmId& id) noexcept
      : cm_(cm), handler_(handler), id_(id) {}
  RouteLookup(const RouteLookup&) = delete;
  RouteLookup& operator=(const RouteLookup&) = delete;

  static bool concerns(const CmEvent& event) noexcept {
    return event.type <= RDMA_CM_EVENT_ROUTE_ERROR;
  }

  Status start(const Address& source, const Address& peer, std::chrono::seconds timeout);
  Status on_event(const CmEvent& event);
  Status on_timer() { return ask(); }

 private:
  Status ask();
  Status try_later(Status failure);

  CmService& cm_;
  CmHandler& handler_;
  CmId& id_;
  Address source_;
  Address peer_;
  Deadline deadline_;
  uint32_t failures_ = 0;
  bool has_address_ = false;
};

}  // namespace weft::verbs
