#include "prov/shm/channel.hpp"

namespace weft::shm {

rdm::Events Channel::poll() {
  if (links_.has_more_to_do()) [[unlikely]] {
    return poll_all();
  }
  Link* const* first = links_.find_record();
  if (*first == nullptr) return {};
  return poll_rings(first);
}

[[gnu::noinline]] rdm::Events Channel::poll_rings(Link* const* first) noexcept {
  events_.clear();
  PollSet::poll_rings(first, events_);
  return end_poll(false);
}

// A link's traffic must not be reported before the link, so the mail comes first.
[[gnu::noinline]] rdm::Events Channel::poll_all() {
  events_.clear();
  notice_.reset();
  const uint64_t rung = shared_.doorbell.take() & ~OwnDoorbell::kControl;
  if (shared_.closing.empty() && !connector_.has_mail()) {
    links_.poll_all(rung, events_);
    return end_poll(false);
  }
  shared_.doorbell.ring(rung | OwnDoorbell::kControl);
  shared_.closing.empty() ? read_notice() : close_next();
  return end_poll(true);
}

[[gnu::always_inline]] inline rdm::Events Channel::end_poll(bool more) noexcept {
  if (events_.empty()) [[unlikely]] {
    release_slowly();
  }
  return events_.view(more);
}

void Channel::close_next() noexcept {
  Link& link = shared_.closing.front();
  if (link.inbox().has_backlog()) return link.take_any_packets(events_);
  shared_.closing.remove(link);
  link.inbox().report();
  connector_.disown(link);
  links_.remove(link);
  link.connection().serve_staged_pieces();
  if (link.cancel_operations()) events_.add(rdm::Event::Kind::kCompleted, &link);
  events_.add(rdm::Event::Kind::kClosed, &link);
}

// The notice stays in the mail until release(), because handling it may need memory.
void Channel::read_notice() {
  const std::optional<Notice> notice = connector_.first_notice();
  if (!notice) return;
  if (notice->kind == rdm::Event::Kind::kConnected) {
    if (take_from_earlier_links(*notice)) return;
    links_.add(*notice->link);
  }
  notice_ = notice;
  events_.add(notice->kind, notice->link) = {
      .kind = notice->kind,
      .status = notice->status,
      .link = notice->link,
      .packet = notice->handover ? Bytes(*notice->handover) : Bytes(),
      .peer = &notice_->peer,
      .association = notice->association,
      .sent_early = notice->sent_early};
}

// What a peer has sent on a new link must not overtake that.
bool Channel::take_from_earlier_links(const Notice& connected) {
  const bool is_first_look =
      std::exchange(backlogs_marked_for_, connected.association) != connected.association;
  const std::vector<Link*> earlier = connector_.earlier_links(connected);
  if (is_first_look)
    std::ranges::for_each(earlier, [](Link* link) { link->inbox().mark_backlog(); });
  const auto behind =
      std::ranges::find_if(earlier, [](Link* link) { return link->inbox().has_backlog(); });
  if (behind != earlier.end()) (*behind)->take_any_packets(events_);
  return behind != earlier.end();
}

void Channel::release() noexcept {
  if (!shared_.reporting.empty() || notice_) [[unlikely]] {
    release_slowly();
  }
}

[[gnu::noinline]] void Channel::release_slowly() noexcept {
  while (Link* link = shared_.reporting.pop_front()) link->inbox().report();
  if (notice_) connector_.drop_first_notice();
  notice_.reset();
}

void Channel::arm() noexcept {
  if (links_.prepare_to_sleep()) connector_.visit_all_soon();
  shared_.doorbell.arm();
}

}  // namespace weft::shm
