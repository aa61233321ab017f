#include "prov/verbs/msg/engine.hpp"

#include "prov/verbs/msg/endpoint.hpp"

namespace weft::verbs::msg {
namespace {

constexpr int kPollBatch = 16;
constexpr size_t kUsualCqSize = 16384;

}  // namespace

void Engine::drive() {
  progress_.with_lock([this](Held& held) { poll(held); });
}

bool Engine::poll(Held& held) {
  bool more = false;
  for (DeviceCq& cq : cqs_) {
    std::array<ibv_wc, kPollBatch> batch;
    const int count = ibv_poll_cq(cq.handle.get(), kPollBatch, batch.data());
    if (count < 0 && !std::exchange(cq.broken, true)) Log().warn("ibv_poll_cq failed: %d", count);
    for (int i = 0; i < count; ++i) {
      if (Endpoint* endpoint = by_qp_number_.find(batch[i].qp_num)) {
        endpoint->on_completion(held, batch[i]);
      }
    }
    more = more || count == kPollBatch;
  }
  return more;
}

// This ends, because nothing can be posted while the lock is held.
void Engine::drain(Held& held) {
  while (poll(held)) {
  }
}

ibv_cq* Engine::reserve(Held& /*held*/, const Demand& demand) {
  auto cq = std::find_if(cqs_.begin(), cqs_.end(),
                         [&](const DeviceCq& open) { return open.cost(demand) <= open.room; });
  if (cq == cqs_.end()) {
    const size_t size = std::max(demand.own + demand.shared,
                                 std::min<size_t>(kUsualCqSize, device_.limits.max_cqe));
    cq = cqs_.insert(cq, {device_.create_cq(size), size});
  }
  const size_t cost = cq->cost(demand);
  ++cq->sharers[demand.shared_queue];
  cq->room -= cost;
  return cq->handle.get();
}

void Engine::release(Held& /*held*/, ibv_cq* cq, const Demand& demand) noexcept {
  const auto used = std::find_if(cqs_.begin(), cqs_.end(),
                                 [cq](const DeviceCq& open) { return open.handle.get() == cq; });
  const auto sharers = used->sharers.find(demand.shared_queue);
  if (--sharers->second == 0) used->sharers.erase(sharers);
  used->room += used->cost(demand);
  if (used->sharers.empty()) cqs_.erase(used);
}

}  // namespace weft::verbs::msg
