#pragma once

#include <fcntl.h>

#include <vector>

#include "softverbs/profile.hpp"
#include "softverbs/softverbs.hpp"
#include "tests/support/process.hpp"
#include "util/address.hpp"

namespace weft::test {

inline Address loopback(uint16_t port) {
  return Address::from_host(bytes_of(htonl(INADDR_LOOPBACK)), port);
}

// One end of a connection on soft0, in plain verbs, with a registered buffer.
class SoftPeer {
 public:
  static constexpr uint32_t kDepth = 8;
  static constexpr int kAllAccess =
      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

  explicit SoftPeer(bool shared_receives = false);
  SoftPeer(const SoftPeer&) = delete;
  ~SoftPeer();

  Address listen();
  void start_connecting(const Address& to, Bytes data = {});
  void stop_listening();
  void accept(Bytes data = {});
  struct Event {
    rdma_cm_event_type type;
    std::vector<std::byte> data;
  };
  Event next_event();
  // The next connection event, which must be of this type. Returns its private data.
  std::vector<std::byte> expect(rdma_cm_event_type type);
  void connect(SoftPeer& server);

  ibv_sge piece(size_t offset, size_t size) const {
    return {reinterpret_cast<uintptr_t>(&memory[offset]), static_cast<uint32_t>(size), mr->lkey};
  }
  int receive(ibv_sge sge, uint64_t wr_id = 0) const;
  int send(ibv_sge sge, unsigned flags = IBV_SEND_SIGNALED) const;
  int rdma(ibv_wr_opcode opcode, ibv_sge sge, const void* remote, uint32_t key) const;
  // On iWARP the side that accepted can send only after this.
  void speak_first() const;
  bool has_event() const;
  ibv_wc completion() const;

  std::vector<uint8_t> memory = std::vector<uint8_t>(1 << 20);
  ibv_pd* pd;
  ibv_mr* mr;
  ibv_comp_channel* events;
  ibv_cq* cq;
  ibv_srq* srq = nullptr;
  rdma_cm_id* id = nullptr;

 private:
  void create_qp();

  rdma_event_channel* channel_;
  rdma_cm_id* listener_ = nullptr;
};

}  // namespace weft::test
