// Replaces operator new for the whole test program, so the sanitizer builds leave it out.

#include <cstdlib>
#include <new>

#include "tests/provider/fixture.hpp"

namespace {
thread_local size_t allocations = 0;
}

[[gnu::noinline]] void* operator new(size_t size) {
  ++allocations;
  void* block = std::malloc(size);
  return block != nullptr ? block : throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }

namespace weft::test {

TEST_CASE("a steady stream of small messages allocates nothing") {
  const Rdm sender;
  const Rdm receiver;
  const fi_addr_t peer = sender.insert(receiver.name());
  const size_t size = GENERATE(8, 500);
  std::vector<char> buffer(size);
  // Every other message is unexpected.
  const auto stream = [&](size_t count) {
    const size_t before = allocations;
    fi_cq_tagged_entry entry{};
    bool delivered = true;
    for (size_t i = 0; i < count && delivered; ++i) {
      delivered = fi_tsend(sender.ep, buffer.data(), size, nullptr, peer, i, nullptr) == 0 &&
                  eventually([&] { return fi_cq_read(sender.cq, &entry, 1) == 1; });
      if (i % 2 == 0) receiver.drive();
      delivered =
          delivered &&
          fi_trecv(receiver.ep, buffer.data(), size, nullptr, FI_ADDR_UNSPEC, i, 0, nullptr) == 0 &&
          eventually([&] { return fi_cq_read(receiver.cq, &entry, 1) == 1; });
    }
    const size_t made = allocations - before;
    REQUIRE(delivered);
    return made;
  };
  CHECK(stream(500) > 0);
  CHECK(stream(5000) == 0);
}

}  // namespace weft::test
