#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>

#include "prov/verbs/api.hpp"
#include "util/deadline.hpp"
#include "util/fd.hpp"

// On iWARP each domain has a page that its peers may read and write, for two purposes.
//
// An RDMA request for no bytes is not safe there. A NIC may check its key, and Soft-iWARP may
// answer such a read with the bytes of an earlier request. So these move the page's first byte
// instead.
//
// And the accepting side may not send until the connecting side has, though no event says when. A
// NIC holds its requests back, but on Soft-iWARP they ruin the handshake. So the connecting side's
// first request is a greeting: it writes a byte that the other is watching. Soft-iWARP overlooks
// one that comes during rdma_accept, until more follows, so the other waits for two seconds at
// most.
namespace weft::verbs {

// What a side says of its page when it connects or accepts.
struct ScratchOffer {
  static constexpr uint16_t kMagic = 0x7377;

  bool exists() const noexcept { return magic == kMagic; }

  uint64_t address = 0;
  uint32_t key = 0;
  uint16_t greeting = 0;  // its offset
  uint16_t magic = 0;
};

class ScratchPage {
 public:
  static constexpr uint16_t kSize = 4096;

  // `register_memory` is given its address and size.
  template <class Register>
  explicit ScratchPage(Register register_memory) {
    region_ = register_memory(page_.data(), kSize);
    *page_.data() = std::byte{1};
  }

  ibv_sge first_byte() const noexcept {
    return {reinterpret_cast<uintptr_t>(page_.data()), 1, region_->lkey};
  }
  ScratchOffer offer() noexcept {
    const auto greeting = static_cast<uint16_t>(1 + offers_++ % (kSize - 1));
    page_.data()[greeting] = {};
    return {first_byte().addr, region_->rkey, greeting, ScratchOffer::kMagic};
  }

 private:
  Mapping page_{kSize};
  Handle<ibv_mr> region_;
  uint32_t offers_ = 0;  // under the CmService's mutex
};

// The pages at the two ends of a connection. A peer that is not weft has none.
struct Scratch {
  // For a request that has no element. It gets one in any case, because Soft-iWARP would take the
  // length from an earlier request.
  void fill_in(ibv_send_wr& request) noexcept {
    static ibv_sge empty{};
    const bool moves_byte = request.opcode != IBV_WR_SEND && theirs.exists();
    request.sg_list = moves_byte ? &own_byte : &empty;
    request.num_sge = 1;
    if (request.opcode == IBV_WR_SEND) return;
    // For no bytes, Chelsio takes any key but 0.
    request.wr.rdma = {theirs.address, moves_byte ? theirs.key : 1};
  }

  bool awaits_greeting() const noexcept {
    if (!ours.exists() || !theirs.exists() || greeting_due.passed()) return false;
    auto* greeting = reinterpret_cast<uint8_t*>(ours.address + ours.greeting);
    return std::atomic_ref(*greeting).load() == 0;
  }

  ibv_sge own_byte{};
  ScratchOffer ours;
  ScratchOffer theirs;
  Deadline greeting_due;
};

}  // namespace weft::verbs
