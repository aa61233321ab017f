#include "prov/verbs/channel/poller.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {

namespace {

using EventKind = rdm::Event::Kind;

Bytes packet_of(const QueuePair& link, const ibv_wc& completion) noexcept {
  return link.own_receives ? link.own_receives->packet_of(completion) : Rail::packet_of(completion);
}

}  // namespace

void Poller::add(QueuePair& link, size_t sent_early) {
  Rail& rail = link.rail();
  if (rail.links().find(link.number()) == &link) return;
  if (std::ranges::count(sources_, &rail, &Source::rail) == 0) sources_.push_back({&rail});
  const bool is_main = link.limits().side == rdm::Side::kNo;
  const bool is_away = is_main && &rail != sources_[0].rail;
  if (is_main && (link.own_receives || is_away || away_ != 0)) add_newcomer(link);
  rail.links().insert(link.number(), link);
  rail.count_links(1);
  rail.count_posted(sent_early);
  away_ += is_away ? 1 : 0;
  lone_cq_ = nullptr;
}

void Poller::remove(const QueuePair& link) noexcept {
  link.rail().links().erase(link.number());
  link.rail().count_links(-1);
  if (link.limits().side == rdm::Side::kNo && &link.rail() != sources_[0].rail) --away_;
}

auto Poller::find_newcomer(const QueuePair& link) noexcept -> Newcomer* {
  const auto found = std::ranges::find(newcomers_, &link, &Newcomer::link);
  return found != newcomers_.end() ? &*found : nullptr;
}

auto Poller::add_newcomer(QueuePair& link) -> Newcomer& {
  if (Newcomer* known = find_newcomer(link)) return *known;
  std::vector<ibv_wc> room;
  room.reserve(link.own_receives ? link.own_receives->count()
                                 : link.rail().credits() + rdm::kMostFreePackets);
  lone_cq_ = nullptr;
  return newcomers_.emplace_back(Newcomer{&link, std::move(room)});
}

// False if there is no memory to set a kFollows aside.
bool Poller::note_turn(QueuePair& link, const ibv_wc& completion) noexcept {
  const bool is_replayed = std::less_equal()(replayed_.data(), &completion) &&
                           std::less()(&completion, replayed_.data() + replayed_.size());
  if (is_replayed || completion.status != IBV_WC_SUCCESS ||
      completion.byte_len != sizeof(rdm::Header))
    return true;
  const rdm::Header header = rdm::Header::of(packet_of(link, completion));
  return header.op != rdm::Op::kFollows ||
         attempt([&] { add_newcomer(link).turn = header.data; }) == Status::kOk;
}

auto Poller::poll_slowly(EventList& events) -> Result {
  const bool fetches = pending_.empty();
  if (fetches) pending_ = fetch();
  if (pending_.empty()) return admit_newcomer();
  const Completions all = std::exchange(pending_, {});
  const Completions now = all.first(std::min(all.size(), kPollBatch));
  is_plain_ = rail_->srq() != nullptr && newcomers_.empty() && away_ == 0;
  const Result result = translate(now, events);
  pending_ = all.subspan(now.size() - pending_.size());
  const bool hides_others = events.empty() && polled_sources() > 1;
  const bool more = !fetches || !pending_.empty() || !newcomers_.empty() || hides_others;
  return result == Result::kDone && more ? Result::kMore : result;
}

// For when every CQ is empty.
auto Poller::admit_newcomer() -> Result {
  if (newcomers_.empty()) {
    rail_ = sources_[0].rail;
    is_plain_ = true;
    if (watchers_ == 0 && away_ == 0) lone_cq_ = rail_->cq();
    return Result::kEmpty;
  }
  auto first = newcomers_.begin();
  for (auto other = first; other != newcomers_.end(); ++other)
    first = other->turn != 0 && other->turn < first->turn ? other : first;
  rail_ = &first->link->rail();
  pending_ = replayed_ = std::move(first->set_aside);
  newcomers_.erase(first);
  return Result::kMore;
}

auto Poller::fetch() -> Completions {
  const size_t sources = polled_sources();
  for (size_t i = 0; i < sources; ++i) {
    if (++next_source_ >= sources) next_source_ = 0;
    if (const size_t count = fetch_from(sources_[next_source_])) return {batch_.data(), count};
  }
  owes_look_ = false;
  return {};
}

size_t Poller::fetch_from(Source& source) {
  rail_ = source.rail;
  if (rail_->cq() != nullptr) {
    const int count = ibv_poll_cq(rail_->cq(), kPollBatch, batch_.data());
    if (count <= 0) count == 0 ? rail_->repost_early() : fail(count);
    return std::max(count, 0);
  }
  CqChain::Cq& first = rail_->chain()->first();
  CqChain::Cq*& next = source.next_cq;
  CqChain::Cq* const start = next != nullptr ? next : &first;
  size_t count = 0;
  next = start;
  do {
    const int polled = next->poll(static_cast<int>(kPollBatch - count), &batch_[count]);
    polled >= 0 ? static_cast<void>(count += polled) : fail(polled);
    next = next->next() != nullptr ? next->next() : &first;
  } while (count < kPollBatch && next != start);
  return count;
}

// A completion is never dropped because its link is not known yet: the peer takes it as delivered.
// It stays pending, with all that follow it.
[[gnu::noinline]] auto Poller::translate(Completions completions, EventList& events) -> Result {
  Rail& rail = *rail_;
  const bool plain = is_plain_;
  const bool had_events = !events.empty();
  for (const ibv_wc& completion : completions) {
    QueuePair* link = rail.links().find(completion.qp_num);
    if (link != nullptr && plain && !SendQueue::is_send(completion) &&
        completion.status == IBV_WC_SUCCESS && (completion.wc_flags & IBV_WC_WITH_INV) == 0)
        [[likely]] {
      events.add(EventKind::kPacket, link).packet = Rail::packet_of(completion);
      rail.recycle(completion);
    } else if (!translate_other(completion, events)) {
      pending_ = {&completion, completions.data() + completions.size()};
      lone_cq_ = nullptr;
      if (events.empty()) release();
      return connector_.has_mail() ? Result::kMore : Result::kBlocked;
    }
  }
  if (had_events || !events.empty()) return Result::kDone;
  // Without an event, the caller would neither release nor know that the CQ may have more.
  release();
  return completions.size() == kPollBatch ? Result::kMore : Result::kDone;
}

// False if the completion has to wait: for its link to be announced, or for memory.
[[gnu::noinline]] bool Poller::translate_other(const ibv_wc& completion, EventList& events) {
  QueuePair* link = rail_->links().find(completion.qp_num);
  if (link == nullptr && connector_.will_announce(completion, *rail_)) return false;
  if (!SendQueue::is_send(completion)) {
    if (link != nullptr && link->own_receives && !link->own_receives->owns(completion)) return true;
    if (link != nullptr && !note_turn(*link, completion)) return false;
    if (Newcomer* newcomer = link != nullptr ? find_newcomer(*link) : nullptr) {
      std::vector<ibv_wc>& set_aside = newcomer->set_aside;
      if (set_aside.size() < set_aside.capacity()) return set_aside.push_back(completion), true;
      connector_.break_link(*link, Status::kProtocol);
    } else if (link != nullptr) {
      on_receive(*link, completion, events);
    }
    if (rail_->srq() != nullptr) rail_->recycle(completion);
  } else if (link != nullptr) {
    if (completion.status != IBV_WC_SUCCESS && !link->is_closing()) {
      if (completion.status == IBV_WC_RETRY_EXC_ERR) link->suspect_cut();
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
  if (completion.status != IBV_WC_SUCCESS) {
    events.add(EventKind::kBroken, &link).status = Status::kConnectionReset;
    return;
  }
  if ((completion.wc_flags & IBV_WC_WITH_INV) != 0)
    link.exposures().on_invalidated(completion.invalidated_rkey);
  events.add(EventKind::kPacket, &link).packet = packet_of(link, completion);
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
    Log().warn("ibv_poll_cq on %s failed: %d", rail_->device().name.c_str(), error);
  rail_->links().for_each([this](QueuePair& link) { connector_.break_link(link, Status::kIo); });
}

}  // namespace weft::verbs::channel
