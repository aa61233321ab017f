#include "tests/conformance/endpoint.hpp"

namespace weft::conformance {
namespace {

// Two connections whose receiving ends share a queue.
struct SharedQueue : Device {
  Owned<ibv_srq> create_srq() const {
    ibv_srq_init_attr init{.attr = {.max_wr = 16, .max_sge = 1}};
    return own(ibv_create_srq(pd(), &init), ibv_destroy_srq);
  }

  // Buffer `id` is the word of that index.
  int offer(uint64_t id) const {
    ibv_sge span = buffers.span(id * 8, 8);
    ibv_recv_wr wr{.wr_id = id, .sg_list = &span, .num_sge = 1};
    ibv_recv_wr* bad = nullptr;
    return ibv_post_srq_recv(srq.get(), &wr, &bad);
  }

  ibv_srq_attr query() const {
    ibv_srq_attr attr{};
    REQUIRE(ibv_query_srq(srq.get(), &attr) == 0);
    return attr;
  }

  static ibv_wc deliver(Pair& pair, std::string_view text = "message") {
    pair.a.perform(send_of(pair.a.memory.put(text)));
    return pair.b.received();
  }

  Memory buffers{pd()};
  Owned<ibv_srq> srq = create_srq();
  Pair first{*this, {}, {.srq = srq.get()}};
  Pair second{*this, {}, {.srq = srq.get()}};
};

TEST_CASE_METHOD(SharedQueue, "QPs take an SRQ's buffers in order", "[srq]") {
  for (const uint64_t id : {0, 1}) REQUIRE(offer(id) == 0);
  const ibv_wc earlier = deliver(second, "from two");
  const ibv_wc later = deliver(first, "from one");
  CHECK(earlier.wr_id == 0);
  CHECK(earlier.qp_num == second.b.qp()->qp_num);
  CHECK(later.wr_id == 1);
  CHECK(later.qp_num == first.b.qp()->qp_num);
  CHECK(buffers.text(0, 16) == "from twofrom one");
}

TEST_CASE_METHOD(SharedQueue, "an attached QP has no receive queue and pins the SRQ", "[srq]") {
  CHECK(first.b.try_receive({buffers.span(0, 8)}) != 0);
  CHECK(ibv_destroy_srq(srq.get()) == EBUSY);
}

TEST_CASE_METHOD(SharedQueue, "a full SRQ refuses a buffer", "[srq]") {
  const uint32_t capacity = query().max_wr;
  REQUIRE(capacity >= 16);
  for (uint64_t id = 0; id < capacity; ++id) REQUIRE(offer(id) == 0);
  CHECK(offer(capacity) == ENOMEM);
}

TEST_CASE_METHOD(SharedQueue, "an SRQ reports once that it fell below its limit", "[srq]") {
  for (const uint64_t id : {0, 1, 2, 3}) REQUIRE(offer(id) == 0);
  ibv_srq_attr attr{.srq_limit = 3};
  REQUIRE(ibv_modify_srq(srq.get(), &attr, IBV_SRQ_LIMIT) == 0);
  CHECK(query().srq_limit == 3);
  deliver(first);
  CHECK_FALSE(raises(IBV_EVENT_SRQ_LIMIT_REACHED, srq.get(), kQuietPeriod));
  deliver(first);
  CHECK(raises(IBV_EVENT_SRQ_LIMIT_REACHED, srq.get()));
  CHECK(query().srq_limit == 0);
  deliver(first);
  CHECK_FALSE(raises(IBV_EVENT_SRQ_LIMIT_REACHED, srq.get(), kQuietPeriod));
}

TEST_CASE_METHOD(SharedQueue, "a failed QP reports its last WQE and spares the SRQ", "[srq]") {
  REQUIRE(offer(6) == 0);
  first.b.enter(IBV_QPS_ERR);
  CHECK(raises(IBV_EVENT_QP_LAST_WQE_REACHED, first.b.qp()));
  CHECK(stays_empty(first.b.receive_cq));
  CHECK(deliver(second).wr_id == 6);
}

TEST_CASE_METHOD(SharedQueue, "a destroyed QP takes its unread events with it", "[srq]") {
  REQUIRE_FALSE(readable(context()->async_fd));
  first.b.enter(IBV_QPS_ERR);
  REQUIRE(eventually([this] { return readable(context()->async_fd); }));
  first.b.destroy_qp();
  CHECK_FALSE(readable(context()->async_fd));
}

}  // namespace
}  // namespace weft::conformance
