// The counters of <weft/fi_ext_weft.h>, and who may have them. tests/tools/ has `weft stat` itself.

#include <sys/wait.h>

#include <set>

#include "tests/provider/fixture.hpp"
#include "tests/support/stat_socket.hpp"

namespace weft::test {
namespace {

fi_weft_ops_stat& stat_ops(fid_ep* ep) {
  void* ops = nullptr;
  REQUIRE(fi_open_ops(&ep->fid, FI_WEFT_OPS_STAT, 0, &ops, nullptr) == 0);
  return *static_cast<fi_weft_ops_stat*>(ops);
}

fi_weft_counters counters_of(fid_ep* ep) {
  fi_weft_counters counters{};
  REQUIRE(stat_ops(ep).read(ep, &counters, sizeof counters) == 0);
  return counters;
}

// The exit status of a child that asks as this user: the outcome, or 100 and up for a failure.
int ask_as(uid_t user, stat_wire::SocketAddress address) {
  const pid_t child = fork();
  if (child == 0) {
    if (setresuid(user, user, user) != 0) _exit(100);
    const std::optional<stat_wire::Answer> answer = ask_stat(address);
    if (!answer) _exit(101);
    const bool told = answer->address[0] != 0;
    _exit(told == (answer->outcome == stat_wire::Answer::Outcome::kEndpoint)
              ? static_cast<int>(answer->outcome)
              : 102);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return WEXITSTATUS(status);
}

}  // namespace

TEST_CASE("an endpoint counts its messages by protocol") {
  const Rdm sender;
  const Rdm receiver;
  const fi_addr_t peer = sender.insert(receiver.name());
  for (const size_t size : {8, 8, 1000, 100000}) sender.deliver(receiver, peer, size);
  const fi_weft_counters sent = counters_of(sender.ep);
  const fi_weft_counters received = counters_of(receiver.ep);
  CHECK(sent.sent_inline.messages + sent.sent_eager.messages == 3);
  CHECK(sent.sent_inline.bytes + sent.sent_eager.bytes == 1016);
  // The first had to wait for its connection. Which others go inline is up to the device.
  CHECK(std::set<uint64_t>{8, 1008, 1016}.contains(sent.sent_eager.bytes));
  CHECK(sent.sent_rendezvous.bytes == 100000);
  CHECK(sent.connections == 1);
  CHECK(sent.errors == 0);
  CHECK(received.received_eager.messages == 3);
  CHECK(received.received_eager.bytes == 1016);
  CHECK(received.received_rendezvous.bytes == 100000);
}

TEST_CASE("a message with an answer to wait for counts as eager") {
  const Rdm sender;
  const Rdm receiver;
  const fi_addr_t peer = sender.insert(receiver.name());
  sender.deliver(receiver, peer, 8);
  std::array<char, 1000> data{};
  const iovec piece{data.data(), data.size()};
  const fi_msg_tagged message{.msg_iov = &piece, .iov_count = 1, .addr = peer};
  REQUIRE(fi_tsendmsg(sender.ep, &message, FI_DELIVERY_COMPLETE) == 0);
  CHECK(counters_of(sender.ep).sent_eager.bytes == 1008);
  CHECK(eventually(
      [&] { return receiver.drive(), counters_of(receiver.ep).received_eager.bytes == 1008; }));
}

TEST_CASE("an endpoint counts stalls, queue depths and errors") {
  const Rdm sender;
  const Rdm receiver;
  const fi_addr_t peer = sender.insert(receiver.name());
  sender.deliver(receiver, peer, 8);
  REQUIRE(fi_trecv(receiver.ep, nullptr, 0, nullptr, FI_ADDR_UNSPEC, 2, 0, nullptr) == 0);
  uint64_t sent = 0;
  REQUIRE(eventually([&] {
    if (fi_tinject(sender.ep, "abc", 3, peer, 1) == 0) ++sent;
    return sender.drive(), counters_of(sender.ep).credit_stalls > 0;
  }));
  CHECK(sent > 100);
  CHECK(eventually([&] {
    return sender.drive(), receiver.drive(), counters_of(receiver.ep).unexpected_messages == sent;
  }));
  CHECK(counters_of(receiver.ep).posted_receives == 1);
  CHECK(counters_of(receiver.ep).unexpected_bytes > 3 * sent);

  const CapturedErrors log;
  REQUIRE(fi_tinject(sender.ep, "abc", 3, sender.insert(loopback(1)), 1) == 0);
  REQUIRE(sender.next().err == FI_ECONNREFUSED);
  CHECK(counters_of(sender.ep).errors == 1);
}

TEST_CASE("an endpoint tells how the registration cache has been used") {
  const OwnedInfo hints = make_hints(FI_EP_RDM);
  hints->caps |= FI_RMA;
  hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  const Rdm rdm(query(hints.get()));
  std::vector<char> buffer(100000);
  const fi_weft_counters before = counters_of(rdm.ep);
  for (int i = 0; i < 3; ++i) {
    fid_mr* region = nullptr;
    REQUIRE(fi_mr_reg(rdm.domain, buffer.data(), buffer.size(), FI_SEND, 0, 0, 0, &region,
                      nullptr) == 0);
    REQUIRE(fi_close(&region->fid) == 0);
  }
  const fi_weft_counters after = counters_of(rdm.ep);
  CHECK(after.cache_misses > before.cache_misses);
  CHECK(after.cache_hits + after.cache_misses == before.cache_hits + before.cache_misses + 3);
}

TEST_CASE("the counters fit an older or a newer caller") {
  const Rdm rdm;
  std::array<uint64_t, 64> words{};
  auto* counters = reinterpret_cast<fi_weft_counters*>(words.data());
  const size_t count = GENERATE(2, 63);
  words.fill(7);
  REQUIRE(stat_ops(rdm.ep).read(rdm.ep, counters, count * 8) == 0);
  CHECK(words[count - 1] == 0);
  CHECK(words[count] == 7);
  void* ops = nullptr;
  CHECK(fi_open_ops(&rdm.ep->fid, "other", 0, &ops, nullptr) == -FI_ENOSYS);
}

// Only root can be another user.
TEST_CASE("only the same user is told about the endpoints") {
  using Outcome = stat_wire::Answer::Outcome;
  const Rdm rdm;
  const stat_wire::SocketAddress address(own_stat_socket());
  CHECK(ask_as(geteuid(), address) == static_cast<int>(Outcome::kEndpoint));
  if (geteuid() == 0) CHECK(ask_as(65534, address) == static_cast<int>(Outcome::kOtherUser));
}

}  // namespace weft::test
