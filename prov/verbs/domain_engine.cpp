#include "prov/verbs/domain_engine.hpp"

#include "prov/verbs/dgram/endpoint.hpp"
#include "prov/verbs/msg/endpoint.hpp"

namespace weft::verbs {
namespace {

constexpr int kPollBatch = 16;
constexpr size_t kUsualCqSize = 16384;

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
  if (!must_tend_.load(std::memory_order_relaxed) || !must_tend_.exchange(false)) return any;
  for (dgram::Endpoint* endpoint : datagram_endpoints_) endpoint->tend(held);
  if (tick_due_.exchange(false)) {
    by_qp_number_.for_each([&](msg::Endpoint& endpoint) { endpoint.keep_alive(held); });
  }
  if (waits_due_.exchange(false)) {
    static_cast<void>(attempt([&] {
      by_qp_number_.for_each([&](msg::Endpoint& endpoint) { endpoint.list_waits(held); });
      for (dgram::Endpoint* endpoint : datagram_endpoints_) endpoint->list_waits(held);
    }));
  }
  return true;
}

void DomainEngine::ask_for_waits() noexcept {
  waits_due_ = true;
  ask_for_tending();
  wake();
}

void DomainEngine::start_ticking(Held& /*held*/, CmService& cm,
                                 std::chrono::milliseconds interval) {
  if (ticker_) return;
  ticker_.emplace(cm, interval, [this] {
    tick_due_ = true;
    ask_for_tending();
    wake();
  });
}

bool DomainEngine::poll_cqs(Held& held) {
  bool any = false;
  for (DeviceCq& cq : cqs_) {
    std::array<ibv_wc, kPollBatch> batch;
    const int count = ibv_poll_cq(cq.handle.get(), kPollBatch, batch.data());
    if (count < 0 && !std::exchange(cq.broken, true)) Log().warn("ibv_poll_cq failed: %d", count);
    for (int i = 0; i < count; ++i) dispatch(held, batch[i]);
    any = any || count > 0;
  }
  return any;
}

void DomainEngine::dispatch(Held& held, const ibv_wc& completion) {
  if (msg::Endpoint* connected = by_qp_number_.find(completion.qp_num)) {
    connected->on_completion(held, completion);
  } else if (dgram::Endpoint* other = datagrams_by_qp_number_.find(completion.qp_num)) {
    other->on_completion(held, completion);
  }
}

// This ends, because the application can post nothing while the lock is held.
void DomainEngine::drain(Held& held) {
  while (poll_cqs(held)) {
  }
}

void DomainEngine::add(Held& /*held*/, uint32_t qp_number, dgram::Endpoint& endpoint) {
  datagram_endpoints_.push_back(&endpoint);
  datagrams_by_qp_number_.insert(qp_number, endpoint);
}

void DomainEngine::remove(Held& /*held*/, uint32_t qp_number, dgram::Endpoint& endpoint) noexcept {
  std::erase(datagram_endpoints_, &endpoint);
  datagrams_by_qp_number_.erase(qp_number);
}

ibv_cq* DomainEngine::reserve(Held& /*held*/, const Demand& demand) {
  auto cq = std::find_if(cqs_.begin(), cqs_.end(),
                         [&](const DeviceCq& open) { return open.cost(demand) <= open.room; });
  if (cq == cqs_.end()) {
    const size_t size = std::max(demand.own + demand.shared,
                                 std::min<size_t>(kUsualCqSize, device_.limits.max_cqe));
    cq = cqs_.insert(cq, {device_.create_cq(size, channel_.get()), size});
  }
  const size_t cost = cq->cost(demand);
  ++cq->sharers[demand.shared_queue];
  cq->room -= cost;
  return cq->handle.get();
}

void DomainEngine::release(Held& /*held*/, ibv_cq* cq, const Demand& demand) noexcept {
  const auto used = std::find_if(cqs_.begin(), cqs_.end(),
                                 [cq](const DeviceCq& open) { return open.handle.get() == cq; });
  const auto sharers = used->sharers.find(demand.shared_queue);
  if (--sharers->second == 0) used->sharers.erase(sharers);
  used->room += used->cost(demand);
  if (used->sharers.empty()) cqs_.erase(used);
}

}  // namespace weft::verbs
