#include "prov/rdm/flow.hpp"

#include "core/log.hpp"

namespace weft::rdm {

void Flow::attach(Link& link, size_t sent_early) noexcept {
  link_ = &link;
  window_ = limits().send_credits;
  credits_ = window_ - static_cast<uint32_t>(sent_early);
  return_at_ = limits().receive_credits / 2;
}

void Flow::open_fast_path(bool open) noexcept {
  send_bound_ = open && !failed() ? limits().inject_bound : 0;
  inject_bound_ = std::min(send_bound_, kInjectSize + 1);
}

bool Flow::send(Packet packet) noexcept {
  const uint32_t cost = packet.header.op != Op::kCredit ? 1 : 0;
  const uint32_t kept = starts_operation(packet.header.op) ? kReservedCredits : 0;
  if (failed() || credits_ < kept + cost) return false;
  packet.header.credits = static_cast<uint16_t>(owed_);
  if (!check(link_->send(packet))) return false;
  owed_ = 0;
  credits_ -= cost;
  return true;
}

bool Flow::check(Status status) noexcept {
  if (status != Status::kOk && status != Status::kAgain) fail(status);
  return status == Status::kOk;
}

// A peer that asks for verdicts, and returns no credits for them, must not use up our memory.
void Flow::queue_control(const Header& header) {
  constexpr size_t kMostQueued = 1 << 17;
  if (control_.size() >= kMostQueued && header.op != Op::kCancel)
    return reject("no credits for the verdicts that it asked for");
  if (control_.full()) control_.grow();
  control_.push() = header;
  schedule();
}

void Flow::begin_flush() noexcept {
  link_->begin_batch();
  flushing_ = true;
  while (has_control() && send({control_.front()})) control_.pop();
}

// Credits come last, as any other packet has carried them.
bool Flow::end_flush() noexcept {
  if (must_return_credits()) send({{.op = Op::kCredit}});
  flushing_ = false;
  check(link_->end_batch());
  return !has_control() && !must_return_credits();
}

void Flow::withhold_credit() noexcept {
  const uint32_t granted = limits().receive_credits;
  if (withheld_ == granted - kReservedCredits) return reject("more than its credits allow");
  --owed_;
  return_at_ = (granted - ++withheld_) / 2;
  if (must_return_credits()) schedule();
}

void Flow::restore_credits() noexcept {
  owed_ += std::exchange(withheld_, 0);
  return_at_ = limits().receive_credits / 2;
  scheduler_.add_and_wake(task_);
}

void Flow::fail(Status cause) noexcept {
  if (failed()) return;
  error_ = cause;
  open_fast_path(false);
  scheduler_.add_and_wake(task_);
}

void Flow::fail_and_drop_packets(Status cause) noexcept {
  drops_packets_ = true;
  fail(cause);
}

void Flow::reject(const char* what) noexcept {
  fail_and_drop_packets(Status::kProtocol);
  static_cast<void>(attempt([&] { Log().warn("%s sent %s", peer_.text().c_str(), what); }));
}

// A bad key is the fault of one operation. The others have only lost their link.
Status Flow::status_for(const Context& operation) noexcept {
  ++failed_operations_;
  if (operation.status == Status::kOk || operation.status == Status::kCanceled) return error_;
  if (error_ == Status::kNoAccess) error_ = Status::kConnectionReset;
  return operation.status;
}

}  // namespace weft::rdm
