#include "tests/unit/matching_model.hpp"

namespace weft::test {
namespace {

struct AmpleMemory {
  static constexpr bool kFails = false;
};

}  // namespace

// With 40 masks, a queue has more patterns than it hashes.
TEST_CASE("a message goes to the earliest posted receive that accepts it") {
  check_posted_receives<AmpleMemory>(GENERATE(1, 2, 3, 7, 40));
}

TEST_CASE("a receive takes the earliest unexpected message that it accepts") {
  check_unexpected_messages<AmpleMemory>(GENERATE(1, 2, 4, 7, 40));
}

}  // namespace weft::test
