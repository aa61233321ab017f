#include "prov/verbs/domain_engine.hpp"

#include "core/log.hpp"

namespace weft::verbs {
namespace {

constexpr int kPollBatch = 16;
constexpr size_t kUsualCqSize = 16383;  // mlx5 adds one, and rounds up to a power of two

}  // namespace

void DomainEngine::progress() {
  const Polling polling(*this);
  progress_.with_lock([this](Held& held) { poll(held); });
}

bool DomainEngine::rearm_and_poll() {
  channel_.clear();
  return progress_.with_lock([this](Held& held) {
    for (DeviceCq& cq : cqs_) ibv_req_notify_cq(cq.handle.get(), 0);
    int polls = 0;
    while (polls < kMostPollsWhenArming && poll(held)) ++polls;
    return polls != 0;
  });
}

bool DomainEngine::poll(Held& held) {
  const bool any = poll_cqs(held);
  if (!any) cache_.tidy();
  const bool scheduled =
      work_scheduled_.load(std::memory_order_relaxed) && work_scheduled_.exchange(false);
  if (scheduled) run_scheduled_work(held);
  return any || scheduled;
}

// A completion has no client if its DGRAM endpoint is closing.
bool DomainEngine::poll_cqs(Held& held) {
  bool any = false;
  for (DeviceCq& cq : cqs_) {
    std::array<ibv_wc, kPollBatch> batch;
    const int count = ibv_poll_cq(cq.handle.get(), kPollBatch, batch.data());
    if (count < 0 && !std::exchange(cq.failure_logged, true)) {
      Log().warn("ibv_poll_cq failed: %d", count);
    }
    for (int i = 0; i < count; ++i) {
      if (Client* client = clients_.find(batch[i].qp_num)) client->on_completion(held, batch[i]);
    }
    any = any || count > 0;
  }
  return any;
}

// The loop ends, because the application can post nothing while the lock is held.
void DomainEngine::drain(Held& held) {
  while (poll_cqs(held)) {
  }
}

void DomainEngine::run_scheduled_work(Held& held) {
  for (Client* client : flushable_) client->flush(held);
  if (keep_alive_due_.exchange(false)) {
    clients_.for_each([&](Client& client) { client.keep_alive(held); });
  }
  if (reaping_due_.exchange(false)) {
    drain(held);
    std::vector<Client*> stranded;
    clients_.for_each([&](Client& client) {
      if (client.is_stranded()) stranded.push_back(&client);
    });
    for (Client* client : stranded) client->reap(held);
  }
  if (wait_listing_due_.exchange(false)) {
    static_cast<void>(
        attempt([&] { clients_.for_each([&](Client& client) { client.list_waits(held); }); }));
  }
}

void DomainEngine::schedule_and_wake(std::atomic<bool>& due) noexcept {
  due = true;
  work_scheduled_ = true;
  wake();
}

void DomainEngine::start_keep_alives(Held& /*held*/, CmService& cm,
                                     std::chrono::milliseconds interval) {
  if (!ticker_) ticker_.emplace(cm, interval, [this] { schedule_and_wake(keep_alive_due_); });
}

const ibv_mr& DomainEngine::overflow_buffer(Held& /*held*/) {
  if (!overflow_) {
    overflow_ = protection_.register_memory(overflow_page_.emplace(kOverflowSize).data(),
                                            kOverflowSize, IBV_ACCESS_LOCAL_WRITE);
  }
  return *overflow_;
}

void DomainEngine::remove(Held& /*held*/, uint32_t qp_number) noexcept {
  std::erase(flushable_, clients_.find(qp_number));
  clients_.erase(qp_number);
}

ibv_cq* DomainEngine::reserve_cq(Held& /*held*/, const CqDemand& demand) {
  auto cq = std::find_if(cqs_.begin(), cqs_.end(), [&](const DeviceCq& open) {
    return open.entries_for(demand) <= open.free_entries;
  });
  if (cq == cqs_.end()) {
    const size_t size = std::max(demand.own_entries + demand.srq_entries,
                                 std::min<size_t>(kUsualCqSize, device_.limits.max_cqe));
    cq = cqs_.insert(
        cq, {cache_.making_room([&] { return device_.create_cq(size, channel_.get()); }), size});
  }
  const size_t entries = cq->entries_for(demand);
  ++cq->users[demand.srq];
  cq->free_entries -= entries;
  return cq->handle.get();
}

void DomainEngine::release_cq(Held& /*held*/, ibv_cq* cq, const CqDemand& demand) noexcept {
  const auto used = std::find_if(cqs_.begin(), cqs_.end(),
                                 [cq](const DeviceCq& open) { return open.handle.get() == cq; });
  const auto users = used->users.find(demand.srq);
  if (--users->second == 0) used->users.erase(users);
  used->free_entries += used->entries_for(demand);
  if (used->users.empty()) cqs_.erase(used);
}

}  // namespace weft::verbs
