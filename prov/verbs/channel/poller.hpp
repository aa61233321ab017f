#pragma once

#include <deque>

#include "prov/verbs/channel/connector.hpp"

namespace weft::verbs::channel {

inline constexpr size_t kPollBatch = Rail::kMostRecycled;

// The events of one poll. A failed send gives two, and so does the end of a link.
using EventList = rdm::EventList<2 * kPollBatch + 2>;

// Turns the work completions of a channel's rails into events, one rail at a time. Those beside the
// first are left alone while they have only side links, and nobody is watching those.
class Poller {
 public:
  enum class Result : uint8_t {
    kEmpty,    // there was no completion
    kDone,     // it has handled some
    kMore,     // and has to be polled again before anything is sent
    kBlocked,  // the next is for a queue pair that the connection thread has yet to announce
  };

  Poller(Rail& home, Connector& connector)
      : rail_(&home), connector_(connector), sources_{{&home}} {}

  // Takes on a new queue pair, which has posted `sent_early` requests. A second call does nothing.
  void add(QueuePair& link, size_t sent_early);
  // Call only after a poll has answered kEmpty.
  void remove(const QueuePair& link) noexcept;
  // Counts the reasons for that. After the last, they are still emptied once.
  void watch_all_rails(bool watch) noexcept {
    watchers_ += watch ? 1 : -1;
    owes_look_ = true;
    lone_cq_ = nullptr;
  }

  [[gnu::always_inline]] Result poll(EventList& events) {
    if (lone_cq_ == nullptr) [[unlikely]] {
      return poll_slowly(events);
    }
    const int count = ibv_poll_cq(lone_cq_, kPollBatch, batch_.data());
    if (count > 0) return translate({batch_.data(), static_cast<size_t>(count)}, events);
    count == 0 ? rail_->repost_early() : fail(count);
    return Result::kEmpty;
  }
  // Gives the packets of the last poll back to the device.
  void release() noexcept {
    rail_->repost_if_due();
    if (lent_count_ != 0) [[unlikely]] {
      repost_own_receives();
    }
  }

 private:
  using Completions = std::span<const ibv_wc>;
  struct Source {
    Rail* rail;
    CqChain::Cq* next_cq = nullptr;  // where its next poll starts, so that no CQ is starved
  };
  // A peer's earlier link may have left packets in another CQ than its new link's, or than that of
  // a link that brings a kFollows. Where there are several, a newcomer's packets are therefore set
  // aside until all are empty. No credits go back meanwhile, so that ends.
  struct Newcomer {
    QueuePair* link;
    std::vector<ibv_wc> set_aside;
    uint64_t turn = 0;  // of its kFollows, if it has brought one
  };

  Result poll_slowly(EventList& events);
  size_t polled_sources() const noexcept {
    return watchers_ != 0 || away_ != 0 || owes_look_ ? sources_.size() : 1;
  }
  Completions fetch();
  size_t fetch_from(Source& source);
  Newcomer& add_newcomer(QueuePair& link);
  bool note_turn(QueuePair& link, const ibv_wc& completion) noexcept;
  Result admit_newcomer();
  Newcomer* find_newcomer(const QueuePair& link) noexcept;
  Result translate(Completions completions, EventList& events);
  bool translate_other(const ibv_wc& completion, EventList& events);
  void on_receive(QueuePair& link, const ibv_wc& completion, EventList& events) noexcept;
  void repost_own_receives() noexcept;
  [[gnu::cold]] void fail(int error);

  ibv_cq* lone_cq_ = nullptr;  // the first rail's, while nothing else needs a look
  Rail* rail_;                 // of the last poll
  bool is_plain_ = false;      // one CQ has all main links, and there is no newcomer
  size_t lent_count_ = 0;
  std::array<ibv_wc, kPollBatch> batch_;
  Connector& connector_;
  Completions pending_;  // taken from the device, and not yet translated
  bool has_failed_ = false;
  bool owes_look_ = false;
  int watchers_ = 0;
  size_t away_ = 0;  // main links on other rails than the first
  std::vector<Source> sources_;
  size_t next_source_ = 0;
  std::deque<Newcomer> newcomers_;
  std::vector<ibv_wc> replayed_;  // what the last newcomer had set aside
  std::array<std::pair<QueuePair*, const ibv_wc*>, kPollBatch> lent_;  // own receives to repost
};

}  // namespace weft::verbs::channel
