#pragma once

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <map>

#include "domain.hpp"
#include "flight.hpp"

namespace weft::python {

// An RDM endpoint with its own CQ and AV. Public methods are called with the GIL.
//
// The mutex keeps the fids open for a thread that has released the GIL. Whoever holds the mutex
// never waits for the GIL, and whoever holds the GIL never waits for the mutex.
class Endpoint final : public Resource {
 public:
  explicit Endpoint(const Domain& domain);

  const std::string& address() const noexcept { return address_; }
  fi_addr_t add_peer(const std::string& address);
  size_t peer_count() const noexcept { return peers_.size(); }

  // `call` is given the fid_ep, perhaps without the GIL, and returns libfabric's status.
  template <class Call>
  void post(const OperationPtr& operation, Call call);
  // Returns whether the operation is done, and then its buffer is released. Throws if the endpoint
  // or the request is closed, or if a signal handler raises.
  bool wait(Operation& operation, Deadline deadline);
  // Withdraws a receive that no message has matched. Anything else runs on.
  void cancel(Operation& operation);

  // For an event loop. arm() takes in completions, and returns whether the loop may sleep.
  std::shared_ptr<Sleeper> make_sleeper();
  bool arm(const std::shared_ptr<Sleeper>& sleeper);

  int traverse(visitproc visit, void* arg) const override;

 private:
  // The operations that a thread has found done, to retire when it has the GIL again.
  struct Harvest {
    const Operation* awaited = nullptr;  // left out, which saves an allocation
    std::vector<OperationPtr> others;
    bool any_large = false;  // among the others

    void add(Operation& operation);
  };

  // So that the buffers of dropped requests do not pile up.
  static constexpr size_t kPostsPerHarvest = 256;

  void close_fids() noexcept override;
  void release_buffers() noexcept override;

  template <class Fn>
  auto with_mutex(bool brief, Fn fn);
  void harvest(bool brief, const Operation* awaited = nullptr);
  void retire(Operation& operation) noexcept;
  void retire(const Harvest& found) noexcept;
  [[noreturn]] void refuse(Operation& operation, ssize_t status);

  // Without the GIL.
  bool spin(Harvest& found, Deadline busy_until, Deadline deadline);
  void sleep(Harvest& found, std::shared_ptr<Sleeper>& sleeper, Deadline deadline);

  // Under the mutex.
  bool is_over(Harvest& found);
  void read_cq(Harvest& found);
  void read_error(Harvest& found);
  bool may_sleep(const std::shared_ptr<Sleeper>& sleeper);
  void wake_sleepers() noexcept;

  std::string address_;
  fid_fabric* fabric_;
  int wait_descriptor_ = -1;

  // Under the GIL.
  std::map<std::string, fi_addr_t> peers_;
  Flight in_flight_;
  size_t posts_since_harvest_ = 0;

  std::mutex mutex_;
  std::vector<std::weak_ptr<Sleeper>> sleepers_;
  Fid<fid_av> av_;
  Fid<fid_cq> cq_;
  Fid<fid_ep> endpoint_;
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
  if (++posts_since_harvest_ > kPostsPerHarvest) harvest(false);
  require_open();
  in_flight_.add(operation);
  const ssize_t status = with_mutex(operation->buffer.size() <= kBriefCopy, [&]() -> ssize_t {
    return closed() ? -FI_EOPBADSTATE : call(endpoint_.get());
  });
  if (status != 0) refuse(*operation, status);
}

}  // namespace weft::python
