#pragma once

#include <list>
#include <map>
#include <optional>

#include "core/progress.hpp"
#include "core/progress_source.hpp"
#include "prov/verbs/completion_channel.hpp"
#include "prov/verbs/protection_domain.hpp"
#include "prov/verbs/ticker.hpp"
#include "util/fd.hpp"
#include "util/id_map.hpp"

namespace weft::verbs {

// Makes progress for all the MSG and DGRAM endpoints of a domain, under the domain's lock. The
// endpoints share as few device CQs as their queues fit in. So the cost of an empty poll does not
// grow with their number, and no device CQ can overrun, whatever size the application gave its CQs.
class DomainEngine final : public ProgressSource {
 public:
  // The owner of a queue pair. The engine calls it during a poll.
  class Client {
   public:
    virtual void on_completion(Held& held, const ibv_wc& completion) = 0;
    // Called after schedule_wait_listing().
    virtual void list_waits(Held& held) = 0;
    // Called at the interval that start_keep_alives() set.
    virtual void keep_alive(Held& /*held*/) {}
    // The first is asked after schedule_reaping(), and the second follows if it says so. That one
    // may remove the client.
    virtual bool is_stranded() const noexcept { return false; }
    virtual void reap(Held& /*held*/) {}
    // Called after schedule_flush(), on the clients that were given to enable_flush().
    virtual void flush(Held& /*held*/) {}

   protected:
    ~Client() = default;
  };

  // The most completions that a queue pair can have outstanding. Those of an SRQ count once in a
  // CQ, however many of the CQ's queue pairs use that SRQ.
  struct CqDemand {
    size_t own_entries = 0;
    const ibv_srq* srq = nullptr;
    size_t srq_entries = 0;
  };

  DomainEngine(const ProtectionDomain& rail, LockKind lock)
      : protection_(rail),
        device_(rail.device),
        cache_(rail.cache()),
        channel_(device_),
        progress_(lock) {
    add_descriptor(channel_.fd());
  }

  Progress& shared_progress() noexcept { return progress_; }
  void progress() override;

  // Returns whether there was any work.
  bool poll(Held& held);
  // Polls the device CQs until they are empty.
  void drain(Held& held);

  // Returns a device CQ with room for the demand, and creates one if none has.
  ibv_cq* reserve_cq(Held& held, const CqDemand& demand);
  void release_cq(Held& held, ibv_cq* cq, const CqDemand& demand) noexcept;

  void add(Held& /*held*/, uint32_t qp_number, Client& client) {
    clients_.insert(qp_number, client);
  }
  void remove(Held& held, uint32_t qp_number) noexcept;
  void enable_flush(Held& /*held*/, Client& client) {
    if (std::ranges::find(flushable_, &client) == flushable_.end()) flushable_.push_back(&client);
  }
  // For the bytes of a message that a very short receive has no room for. Nobody reads it.
  static constexpr size_t kOverflowSize = 64;
  const ibv_mr& overflow_buffer(Held& held);
  // Only the first call has an effect.
  void start_keep_alives(Held& held, CmService& cm, std::chrono::milliseconds interval);

  // These leave work for the next poll. Any thread may call them, without the lock.
  void schedule_flush() noexcept { work_scheduled_ = true; }
  void schedule_reaping() noexcept { schedule_and_wake(reaping_due_); }
  void schedule_wait_listing() noexcept { schedule_and_wake(wait_listing_due_); }

 private:
  struct DeviceCq {
    size_t entries_for(const CqDemand& demand) const noexcept {
      return demand.own_entries + (users.contains(demand.srq) ? 0 : demand.srq_entries);
    }

    Handle<ibv_cq> handle;
    size_t free_entries;
    std::map<const ibv_srq*, size_t> users;  // The number of queue pairs, by their SRQ or null.
    bool failure_logged = false;
  };

  bool rearm_and_poll() override;
  bool poll_cqs(Held& held);
  void run_scheduled_work(Held& held);
  void schedule_and_wake(std::atomic<bool>& due) noexcept;

  const ProtectionDomain& protection_;
  const Device& device_;
  std::optional<Mapping> overflow_page_;
  Handle<ibv_mr> overflow_;
  RegistrationCache& cache_;
  CompletionChannel channel_;
  Progress progress_;
  std::list<DeviceCq> cqs_;
  IdMap<Client> clients_;  // The key is the queue pair's number.
  std::vector<Client*> flushable_;
  // This is also set with any flag below, so that an ordinary poll reads only one.
  std::atomic<bool> work_scheduled_{false};
  std::atomic<bool> keep_alive_due_{false};
  std::atomic<bool> reaping_due_{false};
  std::atomic<bool> wait_listing_due_{false};
  std::optional<Ticker> ticker_;
};

}  // namespace weft::verbs
