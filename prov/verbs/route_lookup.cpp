#include "prov/verbs/route_lookup.hpp"

#include "core/log.hpp"

namespace weft::verbs {

std::chrono::milliseconds pause_after(uint32_t failures) noexcept {
  const int64_t least = int64_t{25} << std::min(failures, 5U);
  const int64_t noise = std::chrono::steady_clock::now().time_since_epoch().count() / 1024;
  return std::chrono::milliseconds(least + noise % (least / 2));
}

Status RouteLookup::start(const Address& source, const Address& peer,
                          std::chrono::seconds timeout) {
  source_ = source;
  peer_ = peer;
  deadline_ = Deadline(timeout);
  return ask();
}

Status RouteLookup::on_event(const CmEvent& event) {
  if (event.type == RDMA_CM_EVENT_ROUTE_RESOLVED) return Status::kOk;
  if (event.type != RDMA_CM_EVENT_ADDR_RESOLVED) return try_later(event.cause());
  has_address_ = true;
  return ask();
}

Status RouteLookup::ask() {
  const Status status =
      attempt([this] { has_address_ ? id_.resolve_route() : id_.resolve_address(source_, peer_); });
  if (status == Status::kOk) return Status::kAgain;
  return is_passing(status) ? try_later(Status::kHostUnreachable) : status;
}

Status RouteLookup::try_later(Status failure) {
  if (deadline_.passed()) return failure;
  cm_.start_timer(handler_, std::min(deadline_, Deadline(pause_after(++failures_))));
  return Status::kAgain;
}

}  // namespace weft::verbs
