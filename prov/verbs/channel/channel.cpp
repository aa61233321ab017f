#include "prov/verbs/channel/channel.hpp"

#include <thread>

namespace weft::verbs::channel {

Channel::Channel(Domain& domain, const Listeners& listeners, ProgressSource& engine,
                 uint16_t context, bool serves_rma)
    : rails_(domain),
      context_(domain, rails_, listeners, engine, context, serves_rma),
      cache_(domain.protection().cache()) {
  needs_polls_ = false;
}

rdm::Events Channel::poll() {
  events_.clear();
  if (context_.mail.has_mail() || !closing_.empty()) [[unlikely]] {
    return poll_control();
  }
  const bool more = poller_.poll(events_) == Poller::Result::kMore;
  if (events_.empty()) cache_.tidy();
  return events_.view(more);
}

// Notices come first, as a link's traffic must not be reported before the link.
[[gnu::noinline]] rdm::Events Channel::poll_control() {
  const bool more = read_notice() || closing_.empty() || close_next();
  return events_.view(more);
}

// The notice stays in the mail until release(), because handling it may need memory.
bool Channel::read_notice() {
  using Kind = rdm::Event::Kind;
  notice_ = connector_.first_notice();
  if (!notice_) return false;
  QueuePair* link = notice_->link;
  if (notice_->kind == Kind::kConnected || notice_->kind == Kind::kSideLink) {
    poller_.add(*link, notice_->sent_early);
    link->close_into(closing_);
  }
  events_.add(notice_->kind, link) = {
      .kind = notice_->kind,
      .resumes = notice_->resumes,
      .status = notice_->status,
      .link = link,
      .packet = notice_->handover ? Bytes(*notice_->handover) : Bytes(),
      .peer = &notice_->peer,
      .association = notice_->association,
      .sent_early = notice_->sent_early};
  return true;
}

// Takes one step, and returns whether any is left. Some devices erase a queue pair's completions
// when it is destroyed, and others add more, so the CQ is emptied on both sides of that. No credits
// go back meanwhile, so emptying it ends. A shared receive that a message had begun to fill is lost
// if the queue pair is destroyed before the device has flushed it, which takes a moment.
bool Channel::close_next() {
  constexpr std::chrono::milliseconds kLongestFlush{20};
  QueuePair& link = closing_.front();
  if (close_step_ == CloseStep::kWanted) {
    poller_.watch_all_rails(true);
    connector_.disconnect(link);
    close_step_ = CloseStep::kDisconnected;
    flush_deadline_ =
        Deadline(link.rail().srq() != nullptr ? kLongestFlush : std::chrono::milliseconds(0));
  }
  const Poller::Result result = poller_.poll(events_);
  if (result == Poller::Result::kBlocked) std::this_thread::yield();
  if (result != Poller::Result::kEmpty) return true;
  if (close_step_ == CloseStep::kDisconnected) {
    if (!flush_deadline_.passed() && !link.has_flushed()) return true;
    link.exposures().destroy_windows();
    connector_.destroy_qp(link);
    close_step_ = CloseStep::kDestroyed;
    return true;
  }
  poller_.remove(link);
  poller_.watch_all_rails(false);
  if (link.abandon()) events_.add(rdm::Event::Kind::kCompleted, &link);
  events_.add(rdm::Event::Kind::kClosed, &link);
  closed_ = closing_.pop_front();
  close_step_ = CloseStep::kWanted;
  return !closing_.empty();
}

void Channel::release() noexcept {
  if (notice_ || closed_ != nullptr) [[unlikely]] {
    return release_control();
  }
  poller_.release();
}

[[gnu::noinline]] void Channel::release_control() noexcept {
  notice_ ? connector_.drop_first_notice() : connector_.destroy(*closed_);
  notice_.reset();
  closed_ = nullptr;
}

}  // namespace weft::verbs::channel
