// Polling a rail whose connections have their own receives, in a chain of CQs.

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {

// A peer's earlier connection may have left packets in another CQ than its new one's. So a
// successor's packets are set aside until every CQ has been emptied. No credits go back meanwhile,
// so that ends.
[[gnu::noinline]] bool Engine::poll_chain(Held& held, Lane& lane) {
  const bool any = poll_each_cq(held, lane);
  if (lane.successors.empty()) return any;
  while (poll_each_cq(held, lane)) {
  }
  while (Connection* successor = lane.successors.pop_front()) {
    for (const ibv_wc& completion : std::exchange(successor->own_receives->set_aside, {})) {
      on_own_receive(held, *successor, completion);
    }
  }
  return true;
}

bool Engine::poll_each_cq(Held& held, Lane& lane) {
  bool any = false;
  for (CqChain::Cq* cq = &lane.rail->chain()->first(); cq != nullptr; cq = cq->next()) {
    std::array<ibv_wc, kPollBatch> batch;
    const int count = cq->poll(kPollBatch, batch.data());
    if (count < 0) fail_lane(lane, count);
    for (const ibv_wc& completion : std::span(batch.data(), std::max(count, 0))) {
      Connection* connection = find_connection(held, lane, completion);
      if (connection == nullptr) continue;
      if (SendQueue::is_send(completion)) {
        on_sent(held, *connection, completion);
      } else if (connection->own_receives->owns(completion)) {
        connection->ListHook<Successor>::linked()
            ? connection->own_receives->set_aside.push_back(completion)
            : on_own_receive(held, *connection, completion);
      }
    }
    any = any || count > 0;
  }
  return any;
}

}  // namespace weft::verbs::rdm
