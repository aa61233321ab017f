#include "prov/verbs/channel/poller.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {

using EventKind = rdm::Event::Kind;

void Poller::add(QueuePair& link, size_t sent_early) {
  if (by_number_.find(link.number()) == &link) return;
  if (link.own_receives) link.own_receives->set_aside.reserve(link.own_receives->count());
  by_number_.insert(link.number(), link);
  if (link.own_receives) newcomers_.push_back(link);
  rail_.count_posted(sent_early);
}

auto Poller::poll_slowly(EventList& events) -> Result {
  const bool fetches = pending_.empty();
  if (fetches) pending_ = fetch_from_chain();
  if (pending_.empty()) {
    QueuePair* newcomer = newcomers_.pop_front();
    if (newcomer == nullptr) return Result::kEmpty;
    pending_ = replayed_ = std::exchange(newcomer->own_receives->set_aside, {});
    return Result::kMore;
  }
  const Completions all = std::exchange(pending_, {});
  const Completions now = all.first(std::min(all.size(), kPollBatch));
  const Result result = translate(now, events);
  pending_ = all.subspan(now.size() - pending_.size());
  const bool more = !fetches || !pending_.empty() || !newcomers_.empty();
  return result == Result::kDone && more ? Result::kMore : result;
}

auto Poller::fetch_from_chain() -> Completions {
  CqChain::Cq& first = rail_.chain()->first();
  CqChain::Cq* const start = next_cq_ != nullptr ? next_cq_ : &first;
  size_t count = 0;
  next_cq_ = start;
  do {
    const int polled = next_cq_->poll(static_cast<int>(kPollBatch - count), &batch_[count]);
    polled >= 0 ? static_cast<void>(count += polled) : fail(polled);
    next_cq_ = next_cq_->next() != nullptr ? next_cq_->next() : &first;
  } while (count < kPollBatch && next_cq_ != start);
  return {batch_.data(), count};
}

// A completion is never dropped because its link is not known yet: the peer takes it as delivered.
// It stays pending, with all that follow it.
[[gnu::noinline]] auto Poller::translate(Completions completions, EventList& events) -> Result {
  const bool shared = rail_.srq() != nullptr;
  const bool had_events = !events.empty();
  for (const ibv_wc& completion : completions) {
    QueuePair* link = by_number_.find(completion.qp_num);
    if (link != nullptr && shared && !SendQueue::is_send(completion) &&
        completion.status == IBV_WC_SUCCESS && (completion.wc_flags & IBV_WC_WITH_INV) == 0)
        [[likely]] {
      events.add(EventKind::kPacket, link).packet = Rail::packet_of(completion);
      rail_.recycle(completion);
    } else if (!translate_other(completion, events)) {
      pending_ = {&completion, completions.data() + completions.size()};
      if (events.empty()) release();
      return connector_.has_mail() ? Result::kMore : Result::kBlocked;
    }
  }
  if (had_events || !events.empty()) return Result::kDone;
  // Without an event, the caller would neither release nor know that the CQ may have more.
  release();
  return completions.size() == kPollBatch ? Result::kMore : Result::kDone;
}

// False if the completion has to wait for its link to be announced.
[[gnu::noinline]] bool Poller::translate_other(const ibv_wc& completion, EventList& events) {
  QueuePair* link = by_number_.find(completion.qp_num);
  if (link == nullptr && connector_.will_announce(completion)) return false;
  if (!SendQueue::is_send(completion)) {
    if (link != nullptr) on_receive(*link, completion, events);
    if (rail_.srq() != nullptr) rail_.recycle(completion);
  } else if (link != nullptr) {
    if (completion.status != IBV_WC_SUCCESS && !link->is_closing()) {
      const bool flushed = completion.status == IBV_WC_WR_FLUSH_ERR;
      events.add(EventKind::kBroken, link).status =
          flushed ? Status::kConnectionReset : status_of(completion.status);
    }
    if (link->retire(completion)) events.add(EventKind::kCompleted, link);
  }
  return true;
}

void Poller::on_receive(QueuePair& link, const ibv_wc& completion, EventList& events) noexcept {
  OwnReceives* own = link.own_receives.get();
  if (own != nullptr && !own->owns(completion)) return;
  if (link.ListHook<Newcomer>::linked()) return own->set_aside.push_back(completion);
  if (completion.status != IBV_WC_SUCCESS) {
    events.add(EventKind::kBroken, &link).status = Status::kConnectionReset;
    return;
  }
  if ((completion.wc_flags & IBV_WC_WITH_INV) != 0)
    link.exposures().on_invalidated(completion.invalidated_rkey);
  events.add(EventKind::kPacket, &link).packet =
      own != nullptr ? own->packet_of(completion) : Rail::packet_of(completion);
  if (own != nullptr) lent_[lent_count_++] = {&link, &completion};
}

void Poller::repost_own_receives() noexcept {
  for (const auto& [link, completion] : std::span(lent_.data(), std::exchange(lent_count_, 0))) {
    const Status status =
        link->is_closing() ? Status::kOk : link->own_receives->repost(*completion);
    if (status != Status::kOk) connector_.break_link(*link, status);
  }
}

void Poller::fail(int error) {
  if (!std::exchange(has_failed_, true))
    Log().warn("ibv_poll_cq on %s failed: %d", rail_.device().name.c_str(), error);
  by_number_.for_each([this](QueuePair& link) { connector_.break_link(link, Status::kIo); });
}

}  // namespace weft::verbs::channel
