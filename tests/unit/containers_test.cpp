#include <deque>
#include <map>
#include <random>

#include "tests/support/catch.hpp"
#include "util/bytes.hpp"
#include "util/id_map.hpp"
#include "util/ring.hpp"

namespace weft::test {

TEST_CASE("IdMap agrees with std::map") {
  std::mt19937 random(1);
  std::array<int, 300> values{};
  IdMap<int> map;
  std::map<uint32_t, int*> model;
  for (int step = 0; step < 20000; ++step) {
    const auto id = static_cast<uint32_t>(random() % values.size());
    REQUIRE(map.find(id << 20) == (model.contains(id) ? model[id] : nullptr));
    if (model.erase(id) != 0) {
      map.erase(id << 20);
    } else {
      map.insert(id << 20, *(model[id] = &values[id]));
    }
  }
}

TEST_CASE("Ring keeps its order as it wraps, grows and loses elements") {
  std::mt19937 random(2);
  Ring<int> ring(1);
  std::deque<int> model;
  for (int step = 0; step < 5000; ++step) {
    if (ring.full()) ring.grow();
    model.push_back(ring.push() = step);
    if (step % 500 == 0) {
      const auto odd = [](int value) { return value % 2 != 0; };
      ring.erase_if(odd);
      std::erase_if(model, odd);
    }
    for (; !model.empty() && random() % 5 < 2; model.pop_front(), ring.pop()) {
      REQUIRE(ring.front() == model.front());
    }
    REQUIRE(ring.size() == model.size());
  }
}

TEST_CASE("copy_bytes copies exactly its size") {
  std::array<uint8_t, 80> from{};
  from.fill(7);
  for (size_t size = 0; size < 70; ++size) {
    std::array<uint8_t, 80> to{};
    std::array<uint8_t, 80> expected{};
    std::fill_n(&expected[1], size, 7);
    copy_bytes(&to[1], from.data(), size);
    REQUIRE(to == expected);
  }
}

TEST_CASE("a total size saturates instead of wrapping") {
  const std::array<iovec, 2> iovs{iovec{nullptr, SIZE_MAX - 1}, iovec{nullptr, 10}};
  CHECK(total_size(iovs) == SIZE_MAX);
}

}  // namespace weft::test
