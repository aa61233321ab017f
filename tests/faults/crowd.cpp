#include "tests/faults/crowd.hpp"

#include "tests/faults/usage.hpp"
#include "tests/support/soft_peer.hpp"

namespace weft::faults {
namespace {

constexpr size_t kEndpointsInProcess = 250;

// Replaces a peer's queue pair with one such as an RDM endpoint makes.
void create_rdm_queue_pair(test::SoftPeer& owner, rdma_cm_id* id) {
  ibv_qp_init_attr attr{.send_cq = owner.cq,
                        .recv_cq = owner.cq,
                        .srq = owner.srq,
                        .cap = {.max_send_wr = 256, .max_send_sge = 1, .max_inline_data = 216},
                        .qp_type = IBV_QPT_RC};
  expect(softverbs::create_id_qp(id, owner.pd, &attr) == 0, "a queue pair is created");
}

}  // namespace

Crowd::Crowd(size_t size, const Environment& environment) {
  while (names_.size() < size) {
    if (names_.size() % kEndpointsInProcess == 0)
      processes_.emplace_back(environment).set_busy(true);
    names_.push_back(
        processes_.back().with([](Node& node) { return node.add_endpoint(), node.name(); }));
  }
}

Window Crowd::window_of(size_t index) const {
  return processes_[index / kEndpointsInProcess].window;
}

void Crowd::stop() const {
  for (const Actor& process : processes_) process.stop();
}

void Crowd::kill() {
  for (Actor& process : processes_) process.kill();
}

fi_addr_t Crowd::introduce_to(Actor& hub) const {
  for (const Address& name : names_) hub.index_of(name);
  return hub.index_of(names_.front());
}

double connect_all(Actor& hub, fi_addr_t first, size_t count) {
  return hub.with([=](Node& node) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<Ticket> sends;
    sends.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      sends.push_back(node.post({Kind::kSend, first + i, 8, 0, FI_TRANSMIT_COMPLETE}));
    }
    for (const Ticket send : sends) succeed(-node.wait(send).error, "a first send");
    node.ledger.forget();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  });
}

// The id is not connected, so what soft0 adds for a connection counts against the provider.
ptrdiff_t soft_queue_pair_bytes() {
  constexpr ptrdiff_t kCount = 100;
  return Process().call([](Resident& /*none*/) {
    test::SoftPeer& owner = *new test::SoftPeer(true);  // the process ends without closing
    rdma_event_channel* channel = softverbs::create_event_channel();
    const ptrdiff_t before = heap_bytes();
    for (ptrdiff_t i = 0; i < kCount; ++i) {
      rdma_cm_id* id = nullptr;
      expect(softverbs::create_id(channel, &id, nullptr, RDMA_PS_TCP) == 0 &&
                 softverbs::bind_addr(id, test::loopback(0).data()) == 0,
             "an id is bound");
      create_rdm_queue_pair(owner, id);
    }
    return (heap_bytes() - before) / kCount;
  });
}

}  // namespace weft::faults
