#pragma once

#include <rdma/rdma_cma.h>

#include "prov/verbs/channel/hello.hpp"
#include "tests/memory/fixture.hpp"

namespace weft::memory_test {

// Plays an RDM endpoint's peer in plain verbs, so it can use any key that it has learnt. It becomes
// the node's `peer`. A refused access ends its connection.
class PlainPeer {
 public:
  struct Rts {
    rdm::Header header;
    std::array<Segment, kIovLimit> segments;
  };

  explicit PlainPeer(Node& node);

  // Has the node send these buffers, and takes its RTS.
  Rts rts_of(const Spans& buffers);
  // Answers, and waits for the node's send to succeed. A peer need not invalidate when it may.
  void finish(const Rts& rts, bool invalidate_if_allowed = true);

  // These reach the first bytes of the segment.
  ibv_wc_status read(const Segment& segment) { return access(IBV_WR_RDMA_READ, segment); }
  ibv_wc_status write(const Segment& segment) { return access(IBV_WR_RDMA_WRITE, segment); }
  Span last_read() const { return memory_.last(kAccessSize); }

 private:
  static constexpr size_t kAccessSize = 64;
  static constexpr uint32_t kPacketSize = 512;

  template <class T, class Result = int>
  using Owned = std::unique_ptr<T, Result (*)(T*)>;

  void create_qp();
  void expect(rdma_cm_event_type type) const;
  void post_receive() const;
  ibv_wc_status access(ibv_wr_opcode opcode, const Segment& segment);
  ibv_wc_status perform(ibv_send_wr request, Span local) const;

  const Node& node_;
  Pages memory_{kPage};
  Owned<rdma_event_channel, void> channel_{rdma_create_event_channel(), rdma_destroy_event_channel};
  Owned<ibv_pd> pd_{nullptr, ibv_dealloc_pd};
  Owned<ibv_mr> region_{nullptr, ibv_dereg_mr};
  Owned<ibv_cq> sends_{nullptr, ibv_destroy_cq};
  Owned<ibv_cq> receives_{nullptr, ibv_destroy_cq};
  Owned<rdma_cm_id, void> id_{nullptr, nullptr};
  uint16_t owed_credits_ = 0;
};

inline Segment segment_of(Span span, uint64_t key) { return {address_of(span), span.size(), key}; }

}  // namespace weft::memory_test
