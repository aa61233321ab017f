#include "prov/verbs/channel/peer_keys.hpp"

#include "tests/support/catch.hpp"

namespace weft::verbs::channel {

TEST_CASE(
    "a region that a peer's port lacked the memory for is asked for again, ever more rarely") {
  size_t questions = 0;
  PeerKeys keys([&](uint64_t /*key*/) { ++questions; });
  const auto translated = [&] {
    Access rma{.size = 1, .remote = {{Segment{0, 1, 7}}, 1}};
    const Status status = keys.translate(rma, false);
    return std::pair(status, rma.remote.items[0].key);
  };
  REQUIRE(translated().first == Status::kAgain);
  for (size_t uses = 0, answers = 0; answers < 5; ++answers) {
    keys.answer(7, Status::kNoMemory, 0);
    for (; questions == answers + 1 && uses < 1000; ++uses)
      REQUIRE(translated().first == Status::kNoMemory);
    REQUIRE(uses == size_t{16} << answers);
  }
  keys.answer(7, Status::kOk, 9);
  CHECK(translated() == std::pair(Status::kOk, uint64_t{9}));
}

}  // namespace weft::verbs::channel
