#pragma once

#include <atomic>
#include <deque>

#include "core/progress_source.hpp"
#include "prov/verbs/channel/queue_pair.hpp"

namespace weft::verbs::channel {

// What the connection thread has to tell the channel: a kBroken, or an event about a peer.
struct Notice {
  rdm::Event::Kind kind;
  rdm::PeerName peer;
  rdm::AssociationId association = 0;
  Status status = Status::kOk;
  QueuePair* link = nullptr;
  bool resumes = false;
  size_t offered_early = 0;  // the packets of send_early(), and how many of them went
  size_t sent_early = 0;
  std::shared_ptr<const std::vector<std::byte>> handover{};
};

// Notices in the order of their posting. All but has_mail() is under the CmService's mutex.
class Mailbox {
 public:
  explicit Mailbox(ProgressSource& engine) noexcept : engine_(engine) {}

  Notice& post(Notice notice) {
    Notice& posted = notices_.emplace_back(std::move(notice));
    has_mail_ = true;
    wake();
    return posted;
  }
  void wake() noexcept { engine_.wake(); }

  bool has_mail() const noexcept { return has_mail_.load(std::memory_order_relaxed); }
  std::optional<Notice> first() noexcept {
    has_mail_ = !notices_.empty();
    return notices_.empty() ? std::nullopt : std::optional(notices_.front());
  }
  std::deque<Notice>& all() noexcept { return notices_; }
  // Whether the first notice of a link is waiting, and `matches`.
  template <class Predicate>
  bool announces(Predicate matches) const {
    return std::ranges::any_of(notices_, [&](const Notice& notice) {
      return notice.link != nullptr && notice.kind != rdm::Event::Kind::kBroken && matches(notice);
    });
  }

 private:
  std::atomic<bool> has_mail_{false};
  ProgressSource& engine_;
  std::deque<Notice> notices_;
};

}  // namespace weft::verbs::channel
