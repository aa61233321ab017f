#include <numeric>

#include "tests/support/seccomp.hpp"
#include "tests/support/soft_peer.hpp"

namespace weft::test {
namespace {

struct SoftPair {
  explicit SoftPair(bool shared_receives = false) : server(shared_receives) {
    client.connect(server);
    std::iota(client.memory.begin(), client.memory.end(), 1);
  }

  bool arrived(size_t size) const {
    return std::equal(&client.memory[0], &client.memory[size], server.memory.begin()) &&
           server.memory[size] == 0;
  }

  SoftPeer client;
  SoftPeer server;
};

// The target never polls.
bool write_and_read_back(size_t size) {
  SoftPair pair;
  SoftPeer& client = pair.client;
  const auto transfer = [&](ibv_wr_opcode opcode, size_t offset) {
    return client.rdma(opcode, client.piece(offset, size), pair.server.memory.data(),
                       pair.server.mr->rkey) == 0 &&
           client.completion().status == IBV_WC_SUCCESS;
  };
  return transfer(IBV_WR_RDMA_WRITE, 0) && transfer(IBV_WR_RDMA_READ, size) &&
         std::equal(&client.memory[0], &client.memory[size], &client.memory[size]);
}

}  // namespace

TEST_CASE("soft0 delivers a send whole, to a queue pair's own receives or to shared ones") {
  SoftPair pair(GENERATE(false, true));
  const size_t size = GENERATE(0, 52, 53, 16384, 16385, 500001);
  REQUIRE(pair.server.receive(pair.server.piece(0, 600000), 7) == 0);
  REQUIRE(pair.client.send(pair.client.piece(0, size)) == 0);
  const ibv_wc received = pair.server.completion();
  CHECK(received.status == IBV_WC_SUCCESS);
  CHECK(received.wr_id == 7);
  CHECK(received.byte_len == size);
  CHECK(pair.arrived(size));
  CHECK(pair.client.completion().status == IBV_WC_SUCCESS);
}

TEST_CASE("soft0 frees a send slot only when a completion is polled") {
  SoftPair pair;
  for (uint32_t i = 1; i <= SoftPeer::kDepth; ++i) {
    REQUIRE(pair.server.receive(pair.server.piece(0, 8)) == 0);
    REQUIRE(pair.client.send(pair.client.piece(0, 8), i == 3 ? IBV_SEND_SIGNALED : 0) == 0);
    REQUIRE(pair.server.completion().status == IBV_WC_SUCCESS);
  }
  CHECK(pair.client.send(pair.client.piece(0, 8), 0) == ENOMEM);
  pair.client.completion();
  for (int i = 0; i < 3; ++i) CHECK(pair.client.send(pair.client.piece(0, 8), 0) == 0);
  CHECK(pair.client.send(pair.client.piece(0, 8), 0) == ENOMEM);
}

TEST_CASE("soft0 does RDMA while the target sleeps") { CHECK(write_and_read_back(300001)); }

TEST_CASE("soft0 does RDMA where the kernel forbids cross-process copies") {
  CHECK(Child([] {
          return forbid_system_call(SYS_process_vm_readv) &&
                 forbid_system_call(SYS_process_vm_writev) && write_and_read_back(300001);
        }).status() == 0);
}

TEST_CASE("soft0 refuses a write that its key does not allow") {
  SoftPair pair;
  uint8_t* target = pair.server.memory.data();
  enum Fault { kReadOnly, kPastTheEnd, kRevoked };
  const Fault fault = GENERATE(kReadOnly, kPastTheEnd, kRevoked);
  ibv_mr* region =
      softverbs::reg_mr(pair.server.pd, target, fault == kPastTheEnd ? 99 : 100,
                        fault == kReadOnly ? IBV_ACCESS_REMOTE_READ : SoftPeer::kAllAccess);
  const uint32_t key = region->rkey;
  if (fault == kRevoked) softverbs::dereg_mr(region);
  REQUIRE(pair.client.rdma(IBV_WR_RDMA_WRITE, pair.client.piece(0, 100), target, key) == 0);
  CHECK(pair.client.completion().status == IBV_WC_REM_ACCESS_ERR);
  CHECK(pair.arrived(0));
  if (fault != kRevoked) softverbs::dereg_mr(region);
}

TEST_CASE("soft0 checks local keys") {
  SoftPair pair;
  ibv_sge stranger = pair.client.piece(0, 100);
  stranger.lkey = pair.server.mr->lkey;
  REQUIRE(pair.client.send(stranger) == 0);
  CHECK(pair.client.completion().status == IBV_WC_LOC_PROT_ERR);
}

TEST_CASE("soft0 wakes a sleeper through its completion channel") {
  SoftPair pair;
  REQUIRE(pair.server.receive(pair.server.piece(0, 8)) == 0);
  REQUIRE(ibv_req_notify_cq(pair.server.cq, 0) == 0);
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  CHECK(softverbs::get_cq_event(pair.server.events, &cq, &context) == -1);
  REQUIRE(pair.client.send(pair.client.piece(0, 8), 0) == 0);
  REQUIRE(
      eventually([&] { return softverbs::get_cq_event(pair.server.events, &cq, &context) == 0; }));
  softverbs::ack_cq_events(cq, 1);
  CHECK(context == &pair.server);
  CHECK(pair.server.completion().byte_len == 8);
}

TEST_CASE("soft0 enforces the order of destruction") {
  const SoftPair pair(true);
  CHECK(softverbs::destroy_cq(pair.server.cq) == EBUSY);
  CHECK(softverbs::destroy_srq(pair.server.srq) == EBUSY);
  CHECK(softverbs::dealloc_pd(pair.server.pd) == EBUSY);
}

TEST_CASE("soft0 flushes posted receives on a disconnect") {
  SoftPair pair;
  REQUIRE(pair.server.receive(pair.server.piece(0, 8)) == 0);
  REQUIRE(softverbs::disconnect(pair.client.id) == 0);
  pair.server.expect(RDMA_CM_EVENT_DISCONNECTED);
  REQUIRE(softverbs::disconnect(pair.server.id) == 0);
  CHECK(pair.server.completion().status == IBV_WC_WR_FLUSH_ERR);
}

}  // namespace weft::test
