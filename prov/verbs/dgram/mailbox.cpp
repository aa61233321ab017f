#include "prov/verbs/dgram/mailbox.hpp"

#include "core/options.hpp"
#include "prov/verbs/dgram/endpoint.hpp"

namespace weft::verbs::dgram {

void Mailbox::leave(Endpoint& endpoint) noexcept {
  std::erase(members_, &endpoint);
  for (Arrival& arrival : arrivals_) {
    if (arrival.endpoint != &endpoint) continue;
    arrivals_.remove(arrival);
    --arrival_count_;
  }
}

Status Mailbox::post(Held& held, const Transfer& transfer) {
  Context& receive = held.alloc_context(transfer);
  if (Arrival* arrival = arrivals_.pop_front()) {
    --arrival_count_;
    arrival->endpoint->deliver(held, receive, *arrival);
  } else {
    receives_.push_back(receive);
    ++receive_count_;
  }
  return Status::kOk;
}

void Mailbox::arrive(Held& held, Arrival& arrival) noexcept {
  if (Context* receive = take_receive()) return arrival.endpoint->deliver(held, *receive, arrival);
  arrivals_.push_back(arrival);
  ++arrival_count_;
}

Context* Mailbox::take_receive() noexcept {
  if (receives_.empty()) return nullptr;
  --receive_count_;
  return receives_.pop_front();
}

Status Mailbox::cancel(Held& held, const void* user) {
  if (user == nullptr) return Log().refuse(Status::kInvalid, "context is null");
  if (members_.empty()) return Log().refuse(Status::kNoCq, "no enabled endpoint can report it");
  if (Context* receive =
          receives_.find([&](const Context& posted) { return posted.user == user; })) {
    receives_.remove(*receive);
    --receive_count_;
    receive->status = Status::kCanceled;
    members_.front()->finish(held, *receive);
  }
  return Status::kOk;
}

void Mailbox::discard_receives(Held& held) noexcept {
  while (Context* receive = take_receive()) held.free_context(*receive);
}

SharedRx::SharedRx(Domain& domain, const fi_rx_attr& attr, void* context)
    : SharedRxBase(domain, attr, fid_ops<SharedRx>, context) {
  ops = &ep_ops<SharedRx>;
  msg = &transfer_ops<fi_ops_msg, SharedRx, FI_RECV>;
}

SharedRx::~SharedRx() {
  progress().with_lock([this](Held& held) { mailbox_.discard_receives(held); });
}

}  // namespace weft::verbs::dgram
