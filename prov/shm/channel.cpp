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
  if (shared_.following.empty() && shared_.closing.empty() && !connector_.has_mail()) {
    links_.poll_all(rung, events_);
    return end_poll(false);
  }
  shared_.doorbell.ring(rung | OwnDoorbell::kControl);
  if (!shared_.following.empty()) {
    admit_follower();
  } else {
    shared_.closing.empty() ? read_notice() : close_next();
  }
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
    const bool is_first_look =
        std::exchange(backlogs_marked_for_, notice->association) != notice->association;
    if (take_from_other_links(*notice->link, is_first_look)) return;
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

void Channel::admit_follower() {
  Link* first = &shared_.following.front();
  for (Link& link : shared_.following) first = link.turn < first->turn ? &link : first;
  const bool is_behind = take_from_other_links(*first, first->wait == Link::Wait::kBegun);
  first->wait = is_behind ? Link::Wait::kMarked : Link::Wait::kOver;
  if (is_behind) return;
  shared_.following.remove(*first);
  shared_.doorbell.ring(uint64_t{1} << first->bit());
}

// A new link, or a follower, must not overtake what its peer had sent on those by the first look.
// Returns whether any of that was left.
bool Channel::take_from_other_links(const Link& link, bool is_first_look) {
  const std::vector<Link*> others = connector_.other_links(link);
  if (is_first_look)
    std::ranges::for_each(others, [](Link* other) { other->inbox().mark_backlog(); });
  const auto behind = std::ranges::find_if(others, [](Link* other) {
    return !other->ListHook<Following>::linked() && other->inbox().has_backlog();
  });
  if (behind != others.end()) (*behind)->take_any_packets(events_);
  return behind != others.end();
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
