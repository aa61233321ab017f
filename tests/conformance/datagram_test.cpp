#include <arpa/inet.h>

#include "tests/conformance/endpoint.hpp"

namespace weft::conformance {
namespace {

constexpr uint32_t kHeaderRoom = sizeof(ibv_grh);

struct Datagrams : Device {
  Owned<ibv_ah> create_handle() const {
    ibv_ah_attr attr = address();
    return own(ibv_create_ah(pd(), &attr), ibv_destroy_ah);
  }

  Request datagram(std::string_view text, uint32_t qkey = kQkey) {
    return send_of(a.memory.put(text)).to(handle.get(), b.qp(), qkey);
  }

  void check_next_arrives() {
    a.perform(datagram("next"));
    CHECK(b.received().byte_len == kHeaderRoom + 4);
    CHECK(b.memory.text(kHeaderRoom, 4) == "next");
  }

  uint32_t mtu() const { return 128U << port().active_mtu; }

  Owned<ibv_ah> handle = create_handle();
  Pair pair{*this, {.type = IBV_QPT_UD}, {.type = IBV_QPT_UD}};
  Endpoint& a = pair.a;
  Endpoint& b = pair.b;
};

TEST_CASE_METHOD(Datagrams, "a datagram lands after room for a GRH", "[datagram]") {
  const std::string text = pattern(GENERATE(true, false) ? mtu() : 1);
  b.receive(3);
  CHECK(a.perform(datagram(text)).opcode == IBV_WC_SEND);
  const ibv_wc received = b.received();
  CHECK(received.wr_id == 3);
  CHECK(received.opcode == IBV_WC_RECV);
  CHECK(received.byte_len == kHeaderRoom + text.size());
  CHECK(received.src_qp == a.qp()->qp_num);
  CHECK(((received.wc_flags & IBV_WC_GRH) != 0) == (address().is_global != 0));
  CHECK(b.memory.text(kHeaderRoom, text.size()) == text);
}

TEST_CASE_METHOD(Datagrams, "a datagram can be answered from its completion", "[datagram]") {
  a.receive();
  b.receive();
  a.perform(datagram("question"));
  ibv_wc received = b.received();
  auto* header = reinterpret_cast<ibv_grh*>(b.memory.address());
  const auto back = own(ibv_create_ah_from_wc(pd(), &received, header, kPort), ibv_destroy_ah);
  b.perform(
      Request(IBV_WR_SEND_WITH_IMM, {b.memory.put("answer")}).immediate(7).to(back.get(), a.qp()));
  const ibv_wc answer = a.received();
  CHECK((answer.wc_flags & IBV_WC_WITH_IMM) != 0);
  CHECK(ntohl(answer.imm_data) == 7);
  CHECK(a.memory.text(kHeaderRoom, 6) == "answer");
}

TEST_CASE_METHOD(Datagrams, "a datagram with the wrong Q_Key is dropped", "[datagram]") {
  b.receive();
  a.perform(datagram("stranger", kQkey + 1));
  check_next_arrives();
}

TEST_CASE_METHOD(Datagrams, "a datagram that finds no receive is dropped", "[datagram]") {
  a.perform(datagram("too early"));
  CHECK(stays_empty(b.receive_cq));
  b.receive();
  check_next_arrives();
}

TEST_CASE_METHOD(Datagrams, "a datagram above the MTU is not sent", "[datagram]") {
  b.receive();
  a.perform(datagram(pattern(mtu() + 1)), expected(kDatagramAboveMtu));
  CHECK(stays_empty(b.receive_cq));
}

TEST_CASE_METHOD(Datagrams, "a receive without room for the GRH is too short", "[datagram]") {
  b.receive(b.memory.span(0, kHeaderRoom + 7));
  a.perform(datagram("8 bytes!"));
  const auto failed = next_completion(b.receive_cq.get(), patience(kReportsShortDatagramReceive));
  REQUIRE(failed.has_value() == expected(kReportsShortDatagramReceive));
  if (failed) CHECK(failed->status == IBV_WC_LOC_LEN_ERR);
  CHECK(b.memory.text(kHeaderRoom + 7, 1)[0] == '\0');
  CHECK(a.state() == IBV_QPS_RTS);
}

}  // namespace
}  // namespace weft::conformance
