#include "prov/rdm/flow.hpp"

#include "core/log.hpp"

namespace weft::rdm {

void Flow::attach(Link& link, size_t sent_early) noexcept {
  if (link_ != nullptr) {
    on_broken(*link_, Status::kConnectionReset);
    leave_link();
  }
  link_ = &link;
  link.serial = ++links_had_;
  ++open_links_;
  limits_ = link.limits();
  credits_.reset(limits_);
  credits_.spend(static_cast<uint32_t>(sent_early));
  if (links_had_ == 1) sent_on_ = &link;
  phase_ = failed() ? Phase::kBroken : links_had_ == 1 ? Phase::kUp : Phase::kResuming;
  update_fast_inlet();
}

void Flow::on_broken(const Link& link, Status cause) noexcept {
  if (&link != link_ || phase_ == Phase::kBroken) return;
  if (phase_ != Phase::kResuming) cause_of_break_ = cause;
  phase_ = Phase::kBroken;
  open_fast_path(false);
  scheduler_.add_and_wake(task_);
}

bool Flow::close_broken_link() noexcept {
  if (phase_ == Phase::kBroken) return leave_link(), true;
  const std::optional<uint32_t> side = stripes_ ? stripes_->close_broken_side() : std::nullopt;
  if (side)
    static_cast<void>(attempt([&] { queue_control({.op = Op::kSideClosed, .id = *side}); }));
  return side.has_value();
}

// One that has no place is closed at once. Its events are then ignored.
void Flow::attach_side(Channel& channel, Link& side) {
  if (phase_ <= Phase::kBroken || open_links_ != 1) return side.close();
  if (!stripes_) stripes_ = std::make_unique<Stripes>(channel, *link_, scheduler_, task_);
  stripes_->paths().sides().emplace_back(side);
}

bool Flow::flush_stripes() noexcept {
  if (!stripes_) return true;
  const bool done = is_up() && stripes_->flush();
  heed_stripes();
  return done;
}

void Flow::heed_stripes() noexcept {
  Paths& paths = stripes_->paths();
  if (paths.main_status() != Status::kOk) on_broken(paths.main().link, paths.main_status());
}

void Flow::leave_link() noexcept {
  if (link_ == sent_on_) acknowledged_ = credits_.acknowledged();
  if (stripes_) stripes_->close_sides();
  std::exchange(link_, nullptr)->close();
  phase_ = Phase::kDown;
  peer_position_.reset();
  update_fast_inlet();
}

bool Flow::on_closed(Link& link) noexcept {
  --open_links_;
  schedule();
  if (&link != sent_on_) return false;
  sent_on_ = nullptr;
  const Status status = attempt(
      [&] { credits_.rewind(resends_.take_back(link.unconfirmed(), position() - acknowledged_)); });
  if (status != Status::kOk) fail_and_drop_packets(status);
  return true;
}

void Flow::open_fast_path(bool open) noexcept {
  send_bound_ = open && is_up() ? limits_.inject_bound : 0;
  inject_bound_ = std::min(send_bound_, kInjectSize + 1);
}

bool Flow::transmit(Packet packet) noexcept {
  if (phase_ <= Phase::kBroken || !credits_.can_send(packet.header.op)) return false;
  packet.header.credits = credits_.owed();
  if (!check(link_->send(packet))) return false;
  credits_.spend(is_numbered(packet.header.op) ? 1 : 0);
  return true;
}

bool Flow::check(Status status) noexcept {
  if (status != Status::kOk && status != Status::kAgain) on_broken(*link_, status);
  return status == Status::kOk;
}

// A peer that asks for verdicts, and returns no credits for them, must not use up our memory.
void Flow::queue_control(const Header& header) {
  constexpr size_t kMostQueued = 1 << 17;
  if (!control_) control_ = std::make_unique<Ring<Header>>(1);
  if (control_->size() >= kMostQueued && header.op != Op::kCancel)
    return reject("no credits for the verdicts that it asked for");
  if (control_->full()) control_->grow();
  control_->push() = header;
  schedule();
}

bool Flow::begin_flush() noexcept {
  if (phase_ < Phase::kResuming || open_links_ != 1) return false;
  link_->begin_batch();
  flushing_ = true;
  if (phase_ == Phase::kResuming &&
      transmit({{.op = Op::kResume, .tag = position(), .data = inlet_.taken()}})) {
    sent_on_ = link_;
    phase_ = Phase::kRepairing;
  }
  return true;
}

size_t Flow::resend() noexcept {
  size_t count = 0;
  for (iovec payload; !resends_.empty() && transmit(resends_.front(payload)); ++count)
    resends_.pop();
  if (resends_.empty() && phase_ == Phase::kRepairing) phase_ = Phase::kUp;
  return count;
}

void Flow::flush_control() noexcept {
  while (has_control() && send({control_->front()})) control_->pop();
}

// Credits come last, as any other packet has carried them.
bool Flow::end_flush() noexcept {
  if (phase_ >= Phase::kRepairing && credits_.must_return()) transmit({{.op = Op::kCredit}});
  flushing_ = false;
  check(link_->end_batch());
  return is_up() && !has_control() && !credits_.must_return();
}

std::vector<std::byte> Flow::unsent() {
  std::vector<std::byte> handover;
  append_packet(handover, {.op = Op::kResume, .tag = position()});
  for (const std::vector<std::byte>& packet : resends_.all()) {
    const iovec payload = make_iov(packet.data() + sizeof(Header), packet.size() - sizeof(Header));
    append_packet(handover, Header::of(packet), {&payload, 1});
  }
  for (size_t i = 0; has_control() && i < control_->size(); ++i)
    append_packet(handover, (*control_)[i]);
  return handover;
}

// What an earlier link still brings after a kResume is resent on the later one.
bool Flow::admit(const Link* from, const Header& header) noexcept {
  if (drops_packets_) return false;
  if (header.op > Op::kBye) return reject("a malformed packet"), false;
  if (from != nullptr && from == link_) {
    if (!credits_.is_owed(header.credits)) return reject("too many credits"), false;
    credits_.count_arrival(is_numbered(header.op) ? 1 : 0, header.credits);
    if (credits_.must_return()) schedule();
  }
  const uint64_t serial = from != nullptr ? from->serial : links_had_ + 1;
  if (serial > inlet_.link()) return on_resume(from, serial, header), false;
  if (serial < inlet_.link() || header.op == Op::kCredit) return false;
  if (!is_numbered(header.op) || inlet_.admit()) return true;
  update_fast_inlet();
  return false;
}

void Flow::on_resume(const Link* from, uint64_t serial, const Header& header) noexcept {
  if (header.op != Op::kResume) return reject("a packet before it had resumed");
  if (!inlet_.resume(serial, header.tag)) return fail_and_drop_packets(Status::kIo);
  if (from != nullptr && from == link_) peer_position_ = header.data;
  update_fast_inlet();
  schedule();
}

void Flow::update_fast_inlet() noexcept {
  const bool simple = inlet_.link() == links_had_ && !inlet_.expects_duplicates();
  fast_inlet_ = simple && !drops_packets_ ? link_ : nullptr;
}

void Flow::withhold_credit() noexcept {
  if (link_ == nullptr) return;
  if (!credits_.withhold()) return reject("more than its credits allow");
  if (credits_.must_return()) schedule();
}

void Flow::restore_credits() noexcept {
  credits_.restore();
  scheduler_.add_and_wake(task_);
}

void Flow::fail(Status cause) noexcept {
  if (failed()) return;
  error_ = cause;
  if (link_ != nullptr) on_broken(*link_, cause);
  scheduler_.add_and_wake(task_);
}

void Flow::fail_and_drop_packets(Status cause) noexcept {
  drops_packets_ = true;
  update_fast_inlet();
  fail(cause);
}

void Flow::reject(const char* what) noexcept {
  if (drops_packets_) return;
  fail_and_drop_packets(Status::kProtocol);
  static_cast<void>(attempt([&] { Log().warn("%s sent %s", peer_.text().c_str(), what); }));
}

}  // namespace weft::rdm
