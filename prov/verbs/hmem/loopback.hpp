#pragma once

#include "core/hmem/region.hpp"
#include "prov/verbs/interfaces.hpp"

namespace weft::verbs {

// Has a NIC copy between host memory and a registered buffer that the CPU must not touch, by RDMA
// to itself. The far end is in a protection domain of its own, so that no peer can reach it, and
// the buffer needs no remote rights.
class Loopback {
 public:
  // Throws if the port cannot reach itself.
  Loopback(const Interface& port, ibv_pd* pd);

  // These wait, and return false on failure, after which it is of no more use. What the first puts
  // on the device is visible there. The second makes all that the NIC has written so.
  bool copy(std::byte* host, const iovec& part, uint32_t key, hmem::Way way) noexcept;
  bool flush(void* address, uint32_t key) noexcept;

 private:
  static constexpr size_t kLargestCopy = 64 << 10;

  Handle<ibv_qp> make_qp(ibv_pd* pd) const;
  bool post(ibv_wr_opcode opcode, ibv_sge near, size_t far_offset, unsigned flags) noexcept;
  bool confirm() noexcept;
  bool wait() noexcept;

  const Device& device_;
  Mapping far_memory_{kLargestCopy + 1};  // a flush goes to its last byte
  Handle<ibv_pd> far_pd_ = device_.alloc_pd();
  Handle<ibv_mr> far_region_;
  Mapping near_byte_{1};
  Handle<ibv_mr> near_region_;
  Handle<ibv_cq> cq_ = device_.create_cq(4, nullptr);
  Handle<ibv_qp> far_;
  Handle<ibv_qp> near_;
};

}  // namespace weft::verbs
