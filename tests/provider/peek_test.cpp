// Peeks that wait for a message.

#include <weft/fi_ext_weft.h>

#include "tests/provider/fixture.hpp"

namespace weft::test {
namespace {

constexpr uint64_t kWaitingPeek = FI_PEEK | FI_WEFT_PEEK_WAIT;

// For any tag.
ssize_t receive_with(const Rdm& rdm, uint64_t flags, fi_context& context, iovec into = {}) {
  const fi_msg_tagged message{.msg_iov = &into,
                              .iov_count = 1,
                              .addr = FI_ADDR_UNSPEC,
                              .ignore = ~uint64_t{0},
                              .context = &context};
  return fi_trecvmsg(rdm.ep, &message, flags | FI_COMPLETION);
}

}  // namespace

TEST_CASE("waiting peeks meet a message in the order posted, up to one that takes it") {
  const size_t size = GENERATE(8, 300'000);
  const bool claims = GENERATE(false, true);
  const Rdm sender;
  const Rdm receiver;
  const std::vector<char> sent(size, 'x');
  std::vector<char> space(size);
  const iovec into{space.data(), size};
  fi_context first, second, taker, late;
  const auto expect_entry = [&](const fi_context& context) {
    const fi_cq_err_entry entry = receiver.next(&sender);
    REQUIRE(entry.op_context == &context);
    CHECK((entry.err == 0 && entry.len == size && entry.tag == 7));
  };
  REQUIRE(receive_with(receiver, kWaitingPeek, first) == 0);
  REQUIRE(receive_with(receiver, kWaitingPeek, second) == 0);
  REQUIRE(receive_with(receiver, claims ? kWaitingPeek | FI_CLAIM : 0, taker, into) == 0);
  REQUIRE(receive_with(receiver, kWaitingPeek, late) == 0);
  const fi_addr_t peer = sender.insert(receiver.name());
  REQUIRE(fi_tsend(sender.ep, sent.data(), size, nullptr, peer, 7, nullptr) == 0);
  for (const fi_context* context : {&first, &second, &taker}) expect_entry(*context);
  if (claims) {
    REQUIRE(receive_with(receiver, FI_CLAIM, taker, into) == 0);
    expect_entry(taker);
  }
  CHECK(space == sent);
  REQUIRE(fi_cancel(&receiver.ep->fid, &late) == 0);
  CHECK(receiver.next().err == FI_ECANCELED);
}

TEST_CASE("only a peek that discards nothing can wait") {
  const Rdm rdm;
  fi_context context;
  CHECK(receive_with(rdm, FI_WEFT_PEEK_WAIT, context) == -FI_EBADFLAGS);
  CHECK(receive_with(rdm, kWaitingPeek | FI_DISCARD, context) == -FI_EBADFLAGS);
}

}  // namespace weft::test
