// The two ends of one ring of the shared-memory channel.

#include <random>
#include <thread>

#include "prov/shm/ring_reader.hpp"
#include "prov/shm/ring_writer.hpp"
#include "tests/support/process.hpp"

namespace weft::shm {
namespace {

using test::eventually;

constexpr size_t kSmall = 8 << 10;
constexpr size_t kLarge = 32 << 10;
constexpr size_t kLargestPayload = 2000;

size_t size_of(uint64_t number) {
  const uint64_t mixed = number * 0x9E3779B97F4A7C15ULL >> 40;
  const bool is_short = number / 300 % 3 == 0 || mixed % 4 != 0;
  return sizeof(rdm::Header) + 8 * (mixed / 4 % (is_short ? 5 : kLargestPayload / 8));
}

// A packet is its number, and then words that the next laps could take for marks.
struct Pipe {
  bool write() {
    const size_t size = size_of(written);
    if (!writer.has_room(Record::span_of(size)) && !writer.make_room(Record::span_of(size)))
      return false;
    auto* words = reinterpret_cast<uint64_t*>(writer.head() + Record::offset_of(size));
    const uint64_t lap = Record::kFirstLap + (writer.position() & -Record::kLap);
    std::fill_n(words, size / 8, lap + (1 + written % 3) * Record::kLap + sizeof(rdm::Header));
    words[0] = written++;
    writer.publish(writer.head(), size, Record::span_of(size));
    if (Record::span_of(size) > kCacheLine) writer.after_long_record(Record::span_of(size));
    return true;
  }

  // Returns whether there was a record.
  bool read() {
    const uint64_t size = reader.peek();
    if (!RingReader::is_record(size)) return false;
    if (size == Record::kWrap) {
      reader.wrap();
    } else {
      all_right = all_right && size == size_of(taken) && reader.fits(size) &&
                  *reinterpret_cast<const uint64_t*>(reader.take(size).data()) == taken++;
    }
    consumed.store(reader.position(), std::memory_order_release);
    return all_right;
  }

  Fd file{memfd_create("ring", 0), "memfd_create"};
  Mapping memory{(ftruncate(file.get(), kLarge) == 0 ? kLarge : 0), file.get()};
  RingPlace place{memory.data(), memory.data() + kSmall, memory.data() + kLarge, kLargestPayload};
  std::atomic<Position> consumed{0};
  RingWriter writer{place, consumed};
  RingReader reader{place};
  uint64_t written = 0;
  uint64_t taken = 0;
  bool all_right = true;
};

}  // namespace

TEST_CASE("a payload of an earlier lap never passes for a record", "[shm]") {
  std::mt19937 random(GENERATE(1, 2, 3));
  Pipe pipe;
  bool shrinking = false;
  for (int round = 0; round < 20'000 && pipe.all_right; ++round) {
    const size_t most = random() % 50 == 0 ? 1000 : 4;
    for (size_t left = random() % most; left != 0 && pipe.write(); --left) {
    }
    for (size_t left = random() % (2 * most); left != 0 && pipe.read(); --left) {
    }
    if (!shrinking && random() % 200 == 0) pipe.writer.grow();
    shrinking = shrinking || random() % 400 == 0;
    if (shrinking) pipe.writer.shrink();
    shrinking = shrinking && !pipe.writer.free_large_part();
  }
  while (pipe.read()) {
  }
  CHECK(pipe.all_right);
  CHECK(pipe.taken == pipe.written);
  CHECK(pipe.writer.position() / Record::kLap > 100);
}

// TSan finds an ordering that is too weak here, even on a CPU that forgives it.
TEST_CASE("a ring between two threads loses nothing", "[shm]") {
  constexpr uint64_t kCount = 100'000;
  Pipe pipe;
  const std::jthread writer([&] {
    while (pipe.written < kCount && eventually([&] { return pipe.write(); })) {
    }
  });
  while (pipe.all_right && pipe.taken < kCount &&
         eventually([&] { return pipe.read() || !pipe.all_right; })) {
  }
  CHECK((pipe.all_right && pipe.taken == kCount));
}

TEST_CASE("whatever a reader claims to have consumed, the writer stays in its ring", "[shm]") {
  std::mt19937_64 random(1);
  Pipe pipe;
  bool inside = true;
  for (int round = 0; round < 100'000 && inside; ++round) {
    pipe.consumed = pipe.writer.position() - random() % 2 * Record::kLap + random() % (2 * kLarge);
    if (round % 7 == 0) pipe.consumed = random();
    pipe.write();
    inside = pipe.writer.head() >= pipe.place.start && pipe.writer.head() < pipe.place.small_end;
  }
  CHECK(inside);
  CHECK(pipe.written > 1000);
}

}  // namespace weft::shm
