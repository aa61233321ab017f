#include <fcntl.h>

#include "tests/conformance/endpoint.hpp"

namespace weft::conformance {
namespace {

// A connection whose receiving CQ reports to a channel.
struct Notified : Device {
  void arm(bool solicited_only) const {
    REQUIRE(ibv_req_notify_cq(pair.b.receive_cq.get(), solicited_only) == 0);
  }

  void deliver(unsigned flags = 0) const {
    pair.b.receive();
    pair.a.perform(send_of(pair.a.memory.span(0, 8)).flags(flags));
  }

  bool notified(std::chrono::milliseconds limit = kDeadline) const {
    if (!eventually([this] { return readable(channel->fd); }, limit)) return false;
    ibv_cq* cq = nullptr;
    void* cq_context = nullptr;
    REQUIRE(ibv_get_cq_event(channel.get(), &cq, &cq_context) == 0);
    ibv_ack_cq_events(cq, 1);
    CHECK(cq == pair.b.receive_cq.get());
    CHECK(cq_context == channel.get());
    return true;
  }

  Owned<ibv_comp_channel> channel =
      own(ibv_create_comp_channel(context()), ibv_destroy_comp_channel);
  Pair pair{*this, {}, {.receive_channel = channel.get()}};
};

TEST_CASE_METHOD(Device, "only signaled sends complete, in order", "[completion]") {
  const bool signal_all = GENERATE(false, true);
  const auto [a, b] = Pair(*this, {.signal_all = signal_all});
  for (uint64_t id = 0; id < 6; ++id) {
    b.receive(id);
    Request request = send_of(a.memory.span(0, 8)).id(id);
    a.post(id % 3 == 2 ? request : request.unsignaled());
  }
  for (uint64_t id = 0; id < 6; ++id) {
    if (signal_all || id % 3 == 2) CHECK(a.sent().wr_id == id);
    CHECK(b.received().wr_id == id);
  }
  CHECK(stays_empty(a.send_cq));
}

TEST_CASE_METHOD(Notified, "arming a CQ yields one event", "[completion]") {
  arm(false);
  CHECK_FALSE(notified(kQuietPeriod));
  deliver();
  CHECK(notified());
  pair.b.received();
  deliver();
  pair.b.received();
  CHECK_FALSE(notified(kQuietPeriod));
  arm(false);
  deliver();
  CHECK(notified());
}

TEST_CASE_METHOD(Notified, "a CQ armed for solicited events ignores others", "[completion]") {
  arm(true);
  deliver();
  CHECK_FALSE(notified(kQuietPeriod));
  pair.b.received();
  deliver(IBV_SEND_SOLICITED);
  CHECK(notified());
  pair.b.received();
}

TEST_CASE_METHOD(Notified, "a failed completion counts as solicited", "[completion]") {
  arm(true);
  pair.b.receive();
  pair.b.enter(IBV_QPS_ERR);
  CHECK(notified(patience(kFlushIsSolicited)) == expected(kFlushIsSolicited));
  pair.b.received(IBV_WC_WR_FLUSH_ERR);
}

TEST_CASE_METHOD(Notified, "an idle non-blocking channel answers EAGAIN", "[completion]") {
  REQUIRE(fcntl(channel->fd, F_SETFL, O_NONBLOCK) == 0);
  ibv_cq* cq = nullptr;
  void* cq_context = nullptr;
  const int result = ibv_get_cq_event(channel.get(), &cq, &cq_context);
  const int error = errno;
  CHECK(result == -1);
  CHECK(error == EAGAIN);
}

TEST_CASE_METHOD(Device, "a CQ has the size asked for, up to the limit", "[completion]") {
  CHECK(create_cq(100)->cqe >= 100);
  const int too_many = limits().max_cqe + 1;
  const ibv_cq* cq = ibv_create_cq(context(), too_many, nullptr, nullptr, 0);
  const int error = errno;
  CHECK(cq == nullptr);
  CHECK(error == EINVAL);
}

}  // namespace
}  // namespace weft::conformance
