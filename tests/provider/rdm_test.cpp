#include <optional>

#include "tests/provider/fixture.hpp"

namespace weft::test {
namespace {

void post_receive(const Rdm& rdm, uint64_t& into, fi_addr_t from = FI_ADDR_UNSPEC) {
  REQUIRE(fi_trecv(rdm.ep, &into, sizeof into, nullptr, from, 0, 0, &into) == 0);
}

void inject(const Rdm& rdm, fi_addr_t to, uint64_t value) {
  REQUIRE(fi_tinject(rdm.ep, &value, sizeof value, to, 0) == 0);
}

// The values 0 to `count` - 1, in order.
void expect_sequence(const Rdm& rdm, uint64_t count, const Rdm* sender = nullptr) {
  for (uint64_t due = 0; due < count; ++due) {
    uint64_t value = ~due;
    post_receive(rdm, value);
    REQUIRE(rdm.next(sender).err == 0);
    REQUIRE(value == due);
  }
}

}  // namespace

TEST_CASE("first injects arrive although the sender never calls again") {
  const Rdm sender;
  const Rdm receiver;
  const fi_addr_t peer = sender.insert(receiver.name());
  for (uint64_t i = 0; i < 10; ++i) inject(sender, peer, i);
  expect_sequence(receiver, 10);
}

TEST_CASE("so do first injects of the largest size, whatever the device sends inline") {
  const Rdm sender;
  const Rdm receiver;
  const fi_addr_t peer = sender.insert(receiver.name());
  std::vector<char> buffer(sender.info->tx_attr->inject_size);
  for (const char fill : {'a', 'b', 'c'}) {
    std::fill(buffer.begin(), buffer.end(), fill);
    REQUIRE(fi_tinject(sender.ep, buffer.data(), buffer.size(), peer, 0) == 0);
  }
  for (const char fill : {'a', 'b', 'c'}) {
    REQUIRE(fi_trecv(receiver.ep, buffer.data(), buffer.size(), nullptr, FI_ADDR_UNSPEC, 0, 0,
                     nullptr) == 0);
    REQUIRE(receiver.next().len == buffer.size());
    CHECK(std::count(buffer.begin(), buffer.end(), fill) == std::ssize(buffer));
  }
}

TEST_CASE("injects that are out of credit wait in order, and do not fail") {
  const Rdm sender;
  const Rdm receiver;
  const fi_addr_t peer = sender.insert(receiver.name());
  for (uint64_t i = 0; i < 2000; ++i) inject(sender, peer, i);
  expect_sequence(receiver, 2000, &sender);
}

TEST_CASE("the backlog for a peer is bounded") {
  const Rdm receiver;
  const Rdm sender;
  const fi_addr_t peer = sender.insert(receiver.name());
  uint64_t sent = 0;
  ssize_t status = 0;
  while (sent < 10000 && (status = fi_tinject(sender.ep, &sent, sizeof sent, peer, 0)) == 0) ++sent;
  CHECK(status == -FI_EAGAIN);
  CHECK(sent >= sender.info->tx_attr->size);
  expect_sequence(receiver, sent, &sender);
}

TEST_CASE("closing an endpoint does not lose its injects") {
  const Rdm receiver;
  {
    const Rdm sender;
    const fi_addr_t peer = sender.insert(receiver.name());
    for (uint64_t i = 0; i < 100; ++i) inject(sender, peer, i);
  }
  expect_sequence(receiver, 100);
}

TEST_CASE("peers with different settings work together") {
  const Rdm roomy;
  const Variable eager("FI_WEFT_EAGER_SIZE", "256");
  const Variable credits("FI_WEFT_CREDITS", "32");
  const Variable buffers("FI_WEFT_RECEIVE_BUFFERS", "64");
  const Rdm tight;
  const fi_addr_t to_tight = roomy.insert(tight.name());
  const fi_addr_t to_roomy = tight.insert(roomy.name());
  for (const size_t size : {256, 257, 8192, 8193}) {
    roomy.deliver(tight, to_tight, size);
    tight.deliver(roomy, to_roomy, size);
  }
  for (uint64_t i = 0; i < 500; ++i) inject(roomy, to_tight, i);
  expect_sequence(tight, 500, &roomy);
}

TEST_CASE("the largest eager size works, even if the device has no message that long") {
  const Variable eager("FI_WEFT_EAGER_SIZE", "1048576");
  const Variable credits("FI_WEFT_CREDITS", "32");
  const Variable buffers("FI_WEFT_RECEIVE_BUFFERS", "64");
  const Rdm sender;
  const Rdm receiver;
  const fi_addr_t peer = sender.insert(receiver.name());
  for (const size_t less : {24, 23, 0}) sender.deliver(receiver, peer, 1048576 - less);
}

TEST_CASE("crossed first sends keep their order") {
  for (int round = 0; round < 40; ++round) {
    const Rdm one;
    const Rdm other;
    const fi_addr_t to_other = one.insert(other.name());
    const fi_addr_t to_one = other.insert(one.name());
    for (uint64_t i = 0; i < 20; ++i) {
      inject(one, to_other, i);
      inject(other, to_one, i);
    }
    expect_sequence(one, 20, &other);
    expect_sequence(other, 20, &one);
  }
}

TEST_CASE("a send to a port where nobody listens fails, and a later one may succeed") {
  const Rdm sender;
  const Address vacant = Rdm().name();
  const fi_addr_t peer = sender.insert(vacant);
  int context = 0;
  const CapturedErrors log;
  REQUIRE(fi_tsend(sender.ep, "x", 1, nullptr, peer, 0, &context) == 0);
  const fi_cq_err_entry entry = sender.next();
  CHECK(entry.err == FI_ECONNREFUSED);
  CHECK(entry.op_context == &context);
  CHECK(log.count("cannot connect to " + vacant.text()) == 1);
  sender.deliver(Rdm(vacant.port()), peer, 100);
}

TEST_CASE("a peer that goes away fails what waited for it, and may come back") {
  const CapturedErrors log;
  const Rdm sender;
  std::optional<Rdm> receiver(std::in_place);
  const Address address = receiver->name();
  const fi_addr_t peer = sender.insert(address);
  sender.deliver(*receiver, peer, 1);
  const std::vector<char> large(100000);
  REQUIRE(fi_tsend(sender.ep, large.data(), large.size(), nullptr, peer, 9, nullptr) == 0);
  receiver.reset();
  CHECK(sender.next().err == FI_ECONNRESET);
  receiver.emplace(address.port());
  sender.deliver(*receiver, peer, 100000);
}

TEST_CASE("delivery needs no receive to be posted, and a match does") {
  const Rdm sender;
  const Rdm receiver;
  uint64_t value = 0;
  const iovec iov = make_iov(&value, sizeof value);
  std::array<int, 2> contexts{};
  fi_msg_tagged message{.msg_iov = &iov, .iov_count = 1, .addr = sender.insert(receiver.name())};
  message.context = &contexts[0];
  REQUIRE(fi_tsendmsg(sender.ep, &message, FI_MATCH_COMPLETE) == 0);
  message.context = &contexts[1];
  REQUIRE(fi_tsendmsg(sender.ep, &message, FI_DELIVERY_COMPLETE) == 0);
  CHECK(sender.next(&receiver).op_context == &contexts[1]);
  for (int i = 0; i < 2; ++i) expect_sequence(receiver, 1);
  CHECK(sender.next(&receiver).op_context == &contexts[0]);
}

TEST_CASE("FI_TRANSMIT_COMPLETE needs no receive, and survives a close that does not linger") {
  const Variable linger("FI_WEFT_LINGER", "0");
  const CapturedErrors log;
  const Rdm receiver;
  {
    const Rdm sender;
    uint64_t value = 0;
    const iovec iov = make_iov(&value, sizeof value);
    const fi_msg_tagged message{&iov, nullptr, 1, sender.insert(receiver.name())};
    for (; value < 5; ++value) {
      REQUIRE(fi_tsendmsg(sender.ep, &message, FI_TRANSMIT_COMPLETE) == 0);
      REQUIRE(sender.next(&receiver).err == 0);
    }
  }
  expect_sequence(receiver, 5);
}

TEST_CASE("a large message whose sender has gone fails its receive") {
  const Rdm receiver;
  std::vector<char> large(100000);
  {
    const Rdm sender;
    const fi_addr_t peer = sender.insert(receiver.name());
    REQUIRE(fi_tsend(sender.ep, large.data(), large.size(), nullptr, peer, 9, nullptr) == 0);
    sender.deliver(receiver, peer, 1);
  }
  const CapturedErrors log;
  REQUIRE(fi_trecv(receiver.ep, large.data(), large.size(), nullptr, FI_ADDR_UNSPEC, 9, 0,
                   nullptr) == 0);
  CHECK(receiver.next().err == FI_ECONNRESET);
}

TEST_CASE("a large send from unmapped memory fails alone") {
  const Rdm sender;
  const Rdm receiver;
  const fi_addr_t peer = sender.insert(receiver.name());
  const CapturedErrors log;
  REQUIRE(fi_tsend(sender.ep, reinterpret_cast<void*>(4096), 20000, nullptr, peer, 0, nullptr) ==
          0);
  CHECK(sender.next().err == EFAULT);
  sender.deliver(receiver, peer, 20000);
}

TEST_CASE("so does a first send of which only the second buffer is unmapped") {
  const Rdm sender;
  const Rdm receiver;
  std::vector<char> first(20000);
  const std::array<iovec, 2> buffers{
      {{first.data(), first.size()}, {reinterpret_cast<void*>(4096), 100}}};
  const CapturedErrors log;
  REQUIRE(fi_tsendv(sender.ep, buffers.data(), nullptr, buffers.size(),
                    sender.insert(receiver.name()), 0, nullptr) == 0);
  CHECK(sender.next().err == EFAULT);
}

TEST_CASE("an error entry is only as long as the application's API version makes it") {
  struct {
    fi_cq_err_entry entry{};
    uint64_t after = 7;
  } guarded;
  const Rdm rdm(0, FI_VERSION(1, 5));
  uint64_t value = 0;
  post_receive(rdm, value);
  REQUIRE(fi_cancel(&rdm.ep->fid, &value) == 0);
  REQUIRE(fi_cq_readerr(rdm.cq, &guarded.entry, 0) == 1);
  CHECK(guarded.entry.err == FI_ECANCELED);
  CHECK(guarded.after == 7);
}

TEST_CASE("a completion names its source by the id that was given on insertion") {
  const Rdm sender;
  const OwnedInfo hints = make_hints(FI_EP_RDM);
  hints->caps |= FI_SOURCE | FI_AV_USER_ID;
  const Rdm receiver(query(hints.get()));
  fi_addr_t id = 4242;
  REQUIRE(fi_av_insert(receiver.av, sender.name().data(), 1, &id, FI_AV_USER_ID, nullptr) == 1);
  CHECK(id == 0);
  REQUIRE(fi_trecv(receiver.ep, nullptr, 0, nullptr, id, 0, 0, nullptr) == 0);
  REQUIRE(fi_tinject(sender.ep, nullptr, 0, sender.insert(receiver.name()), 0) == 0);
  fi_cq_tagged_entry entry{};
  REQUIRE(eventually([&] { return fi_cq_readfrom(receiver.cq, &entry, 1, &id) == 1; }));
  CHECK(id == 4242);
}

}  // namespace weft::test
