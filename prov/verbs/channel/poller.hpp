#pragma once

#include "prov/verbs/channel/connector.hpp"

namespace weft::verbs::channel {

inline constexpr size_t kPollBatch = Rail::kMostRecycled;

// The events of one poll. A failed send gives two, and so does the end of a link.
using EventList = rdm::EventList<2 * kPollBatch + 2>;

// Turns the work completions of a rail into events.
class Poller {
 public:
  enum class Result : uint8_t {
    kEmpty,    // there was no completion
    kDone,     // it has handled some
    kMore,     // and has to be polled again before anything is sent
    kBlocked,  // the next is for a queue pair that the connection thread has yet to announce
  };

  Poller(Rail& rail, Connector& connector) noexcept : rail_(rail), connector_(connector) {}

  // Takes on a new queue pair, which has posted `sent_early` requests. A second call does nothing.
  void add(QueuePair& link, size_t sent_early);
  // Call only after a poll has answered kEmpty.
  void remove(const QueuePair& link) noexcept { by_number_.erase(link.number()); }

  [[gnu::always_inline]] Result poll(EventList& events) {
    if (!pending_.empty() || rail_.cq() == nullptr) [[unlikely]] {
      return poll_slowly(events);
    }
    const int count = ibv_poll_cq(rail_.cq(), kPollBatch, batch_.data());
    if (count > 0) return translate({batch_.data(), static_cast<size_t>(count)}, events);
    count == 0 ? rail_.repost_early() : fail(count);
    return Result::kEmpty;
  }
  // Gives the packets of the last poll back to the device.
  void release() noexcept {
    rail_.repost_if_due();
    if (lent_count_ != 0) [[unlikely]] {
      repost_own_receives();
    }
  }

 private:
  using Completions = std::span<const ibv_wc>;

  Result poll_slowly(EventList& events);
  Completions fetch_from_chain();
  Result translate(Completions completions, EventList& events);
  bool translate_other(const ibv_wc& completion, EventList& events);
  void on_receive(QueuePair& link, const ibv_wc& completion, EventList& events) noexcept;
  void repost_own_receives() noexcept;
  [[gnu::cold]] void fail(int error);

  Rail& rail_;
  Completions pending_;  // taken from the device, and not yet translated
  size_t lent_count_ = 0;
  IdMap<QueuePair> by_number_;
  std::array<ibv_wc, kPollBatch> batch_;
  Connector& connector_;
  bool has_failed_ = false;

  // The rest is for a rail whose queue pairs have their own receives, in a chain of CQs. There a
  // peer's earlier link may have left packets in another CQ than its new link's. So a newcomer's
  // packets are set aside until all CQs are empty. No credits go back meanwhile, so that ends.
  List<QueuePair, Newcomer> newcomers_;
  std::vector<ibv_wc> replayed_;    // what the last newcomer had set aside
  CqChain::Cq* next_cq_ = nullptr;  // where the next poll starts, so that no CQ is starved
  std::array<std::pair<QueuePair*, const ibv_wc*>, kPollBatch> lent_;  // receives to repost
};

}  // namespace weft::verbs::channel
