#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <vector>

#include "softverbs/event_queue.hpp"
#include "softverbs/extensible.hpp"
#include "softverbs/faults.hpp"
#include "softverbs/memory.hpp"
#include "softverbs/profile.hpp"
#include "util/list.hpp"
#include "util/ring.hpp"
#include "util/spinlock.hpp"

namespace weft::softverbs {

class Qp;
class Receiver;
class Sender;

class CompChannel : public ibv_comp_channel, public Users {
 public:
  explicit CompChannel(ibv_context* of) : ibv_comp_channel{.context = of} { fd = events.fd(); }

  EventQueue<Cq*> events;
};

// Who is advancing a queue. Work done for the agent or a sleeper has nobody polling after it.
enum class Caller { kPoller, kAgent };

// A completion queue, and the engine of the queue pairs that use it: polling it is what moves
// their messages. Its lock also guards their senders (send CQ) and receivers (receive CQ).
class alignas(kCacheLine) Cq : public Extensible<ibv_cq, ibv_cq_ex>, public Users {
 public:
  Cq(ibv_context* of, int entries, void* user_context, CompChannel* events);
  ~Cq();

  Spinlock& lock() noexcept { return lock_; }
  uint32_t doorbell_index() const noexcept { return doorbell_index_; }

  // These take the lock.
  int poll(int count, ibv_wc* completions) noexcept;
  int arm(bool solicited_only) noexcept;
  void tick() noexcept;
  uint32_t join(Qp& qp);  // returns the queue pair's member number
  void rejoin(Qp& qp, uint32_t member) noexcept;
  void leave(Qp& qp, uint32_t member) noexcept;

  // Has a member visited soon. Any thread, any lock.
  void schedule(uint32_t member) noexcept;
  // Has the agent advance the queue soon, in case nobody polls. Any thread, any lock.
  void request_tick() noexcept;

  // The rest is called under the lock.
  bool armed() const noexcept { return armed_; }
  // Polling the entry frees the sender's slots up to `send_slots`.
  void push(const ibv_wc& completion, bool solicited, Sender* sender = nullptr,
            uint32_t send_slots = 0) noexcept {
    if (entries_.size() == static_cast<size_t>(cqe)) [[unlikely]] {
      return overrun();
    }
    Entry& entry = entries_.push() = {completion, sender, send_slots};
    if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
      poison(entry.completion);
    }
    if (armed_) [[unlikely]] {
      notify(solicited || completion.status != IBV_WC_SUCCESS);
    }
  }
  // Keeps advancing the sender until it has nothing to do.
  void add_busy(Sender& sender) noexcept;
  void retire_finished_sends(const Sender& except) noexcept;
  void visit(Qp& qp, Caller caller) noexcept;
  // Every later poll fails.
  void overrun() noexcept;

  std::atomic<uint32_t> unacknowledged_events{0};
  // For the extended interface: held from ibv_start_poll to ibv_end_poll, and what it guards.
  Spinlock batch_lock;
  ibv_wc current{};

 private:
  struct Entry {
    ibv_wc completion;
    Sender* sender;
    uint32_t send_slots;
  };

  static constexpr size_t kHotSet = 8;

  void advance(Caller caller) noexcept;
  void answer_doorbell(Caller caller) noexcept;
  void advance_sender(Sender& sender, Caller caller) noexcept;
  void heat(Receiver& receiver) noexcept;
  void cool(Receiver& receiver) noexcept;
  void cool_idle() noexcept;
  void notify(bool solicited) noexcept;
  static void poison(ibv_wc& completion) noexcept;

  std::shared_ptr<Device> device_;
  Use<CompChannel> channel_use_;
  LockedMemory locked_;
  Spinlock lock_;
  bool armed_ = false;
  bool solicited_only_ = false;
  bool overrun_ = false;
  bool has_quirks_ = profile().has_quirks;
  std::atomic<bool> tick_requested_{false};
  uint8_t late_looks_ = 0;  // ticks that must still come, for rings that have stopped being polled
  uint32_t polls_ = 0;
  uint32_t doorbell_index_ = 0;
  Doorbell* doorbell_ = nullptr;
  Ring<Entry> entries_;
  // Receivers whose rings are polled directly. The doorbell covers the others, so an empty poll
  // does not grow with the number of peers.
  size_t hot_count_ = 0;
  std::array<Receiver*, kHotSet> hot_{};
  List<Sender> busy_;
  std::vector<Qp*> members_;
};

}  // namespace weft::softverbs
