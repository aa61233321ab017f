#pragma once

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "domain.hpp"
#include "flight.hpp"
#include "heartbeat.hpp"
#include "matcher.hpp"

namespace weft::python {

// What a wait is for.
enum class Goal {
  kLeftQueue,  // a receive is posted or filled
  kReady,      // there is a result; a receive's message stays in the Matcher
  kResult,     // the operation is done, and a receive's message is in its buffer
  kEnd,        // a withdrawn receive is done
};

// An RDM endpoint with its own CQ and AV. Public methods are called with the GIL.
//
// The mutex keeps the fids open for a thread that has released the GIL. Whoever holds the mutex
// never waits for the GIL, and whoever holds the GIL never waits for the mutex.
class Endpoint final : public Resource {
 public:
  // With an address, it listens there, and adds each sender whose message the program takes.
  explicit Endpoint(const Domain& domain, const std::optional<std::string>& address = {});

  const std::string& address() const noexcept { return address_; }
  bool takes_gpu_memory() const noexcept { return takes_gpu_memory_; }
  // Of a read or a write, on each side.
  size_t most_segments() const noexcept { return most_segments_; }
  const Peers& peers() const noexcept { return peers_; }
  uint64_t add_peer(const std::string& address);
  void remove_peer(const PeerPtr& peer);

  // `call` is given the fid_ep, perhaps without the GIL, and returns libfabric's status.
  template <class Call>
  void post(const OperationPtr& operation, Call call);
  void post_receive(const OperationPtr& receive);
  // Only a `call` may use these two. One numbers the messages in the order sent, and the other
  // gives the provider a turn without taking an entry.
  uint64_t next_sequence() noexcept { return ++sequence_; }
  void make_progress() noexcept { fi_cq_read(cq_.get(), nullptr, 0); }

  // Returns whether the goal was reached in time. Throws if the endpoint or the request is closed,
  // or if a signal handler raises.
  bool wait(Operation& operation, Goal goal, Deadline deadline);
  // A receive has outlasted a wait, so the Matcher must guard its buffer.
  void note_early_end() noexcept { wait_ended_early_ = true; }
  // For an operation that is ready.
  bool has_failed(const Operation& operation);
  // For one that is done. A sender may have been added since its message came.
  void name_sender(Operation& operation) noexcept;
  // Does that, and releases the buffer. A message is then the program's.
  void take(Operation& operation) noexcept;

  // Waits until a receive is done, with FI_ECANCELED unless a message is arriving.
  void expire(Operation& receive);
  // Ends other threads' waits for the operation. With `withdraw`, a receive returns its message to
  // the Matcher, and is waited for if that is arriving. Anything else runs on.
  void abandon(Operation& operation, bool withdraw);

  // For an event loop, or a wait on several endpoints. arm() takes in completions as harvest()
  // does, and returns whether the caller may sleep.
  void harvest();
  std::shared_ptr<Sleeper> make_sleeper();
  bool arm(const std::shared_ptr<Sleeper>& sleeper);

  int traverse(visitproc visit, void* arg) const override;

 private:
  // The operations that a thread has found done, to retire when it has the GIL again.
  struct Harvest {
    Operation* awaited = nullptr;  // left out, which saves an allocation
    Goal goal = Goal::kEnd;
    std::vector<OperationPtr> others;
    bool any_large = false;  // apart from the awaited one

    void add(Operation& operation);
  };

  // So that the buffers of dropped requests do not pile up.
  static constexpr size_t kPostsPerHarvest = 256;

  void close_fids() noexcept override;
  void release_buffers() noexcept override;

  template <class Fn>
  auto with_mutex(bool brief, Fn fn);
  void retire(Operation& operation) noexcept;
  void retire(const Harvest& found) noexcept;
  [[noreturn]] void refuse(Operation& operation, ssize_t status);

  // Without the GIL.
  bool spin(Harvest& found, Deadline busy_until, Deadline deadline);
  void sleep(Harvest& found, std::shared_ptr<Sleeper>& sleeper, Deadline deadline);

  // Under the mutex.
  void check_peers();
  bool is_over(Harvest& found);
  void read_cq(Harvest& found);
  void drain_cq(Harvest& found);
  void read_error(Harvest& found);
  void record(Harvest& found, void* context, uint64_t flags, Completion&& completion);
  void record_unasked(uint64_t flags, Completion&& completion);
  bool may_sleep(const std::shared_ptr<Sleeper>& sleeper);
  void wake_sleepers() noexcept;

  std::string address_;
  fid_fabric* fabric_;
  bool takes_gpu_memory_;
  bool adds_senders_;
  size_t most_segments_;
  int wait_descriptor_ = -1;

  // Under the GIL.
  Peers peers_;
  Flight in_flight_;
  size_t posts_since_harvest_ = 0;
  bool wait_ended_early_ = false;  // or may have, since the last receive was started

  std::mutex mutex_;
  std::vector<std::weak_ptr<Sleeper>> sleepers_;
  Heartbeat heartbeat_;
  Fid<fid_av> av_;
  Fid<fid_cq> cq_;
  Fid<fid_ep> endpoint_;
  std::optional<Matcher> matcher_;  // while the fids are open
  uint64_t sequence_ = 0;
};

template <class Fn>
auto Endpoint::with_mutex(bool brief, Fn fn) {
  if (brief) {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) return fn();
  }
  const WithoutGil released;
  const std::lock_guard lock(mutex_);
  return fn();
}

template <class Call>
void Endpoint::post(const OperationPtr& operation, Call call) {
  if (++posts_since_harvest_ > kPostsPerHarvest) harvest();
  require_open();
  in_flight_.add(operation);
  const ssize_t status = with_mutex(operation->size <= kBriefCopy, [&]() -> ssize_t {
    if (closed()) return -FI_EOPBADSTATE;
    return operation->has_removed_peer() ? -kPeerRemoved : call(endpoint_.get());
  });
  if (status != 0) refuse(*operation, status);
}

}  // namespace weft::python
