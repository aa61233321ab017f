// A bare ring for each direction, with one writer: a tag and two copies, but no matching, no
// completions and no checks. For small messages that is about the limit.

#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <utility>

#include "tests/bench/loops.hpp"

namespace weft::bench {
namespace {

constexpr size_t kBytes = 256 << 10;
constexpr size_t kLongestPiece = 8 << 10;

// Its mark is its place in the stream plus one, which no payload of the benchmark resembles.
struct Record {
  std::atomic<uint64_t> mark;
  uint64_t tag;
};

struct Ring {
  alignas(128) std::atomic<uint64_t> consumed;
  // The last record of a lap may reach into the spare room.
  alignas(128) std::byte data[kBytes + kLongestPiece + 64];

  Record& at(uint64_t place) { return *reinterpret_cast<Record*>(&data[place % kBytes]); }
  static uint64_t after(uint64_t place, size_t size) {
    const uint64_t end = place + (sizeof(Record) + size + 63) / 64 * 64;
    return std::min(end, (place / kBytes + 1) * kBytes);
  }
};

class BareRing {
 public:
  struct Shared {
    Ring* rings = static_cast<Ring*>(
        mmap(nullptr, 2 * sizeof(Ring), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  };

  BareRing(const Shared& shared, const Line& line)
      : out_(shared.rings[line.client]), in_(shared.rings[!line.client]) {}

  void send(const char* data, size_t size) {
    for_each_piece(size, [&](size_t offset, size_t piece) {
      const uint64_t end = Ring::after(sent_, piece);
      while (end > known_consumed_ + kBytes)
        known_consumed_ = out_.consumed.load(std::memory_order_acquire);
      Record& record = out_.at(sent_);
      std::memcpy(static_cast<void*>(&record + 1), data + offset, piece);
      record.tag = 1;
      record.mark.store(std::exchange(sent_, end) + 1, std::memory_order_release);
    });
  }

  // All receives that are outstanding at once have the same buffer.
  void receive(char* data, size_t size) {
    buffer_ = data;
    size_ = size;
    ++receives_;
  }

  void drain() {
    for (; receives_ != 0; --receives_) {
      for_each_piece(size_, [&](size_t offset, size_t piece) {
        const Record& record = in_.at(taken_);
        while (record.mark.load(std::memory_order_acquire) != taken_ + 1) {
        }
        insist(record.tag == 1, "the wrong tag has arrived");
        std::memcpy(buffer_ + offset, &record + 1, piece);
        taken_ = Ring::after(taken_, piece);
        if (taken_ - reported_ >= kBytes / 8)
          in_.consumed.store(reported_ = taken_, std::memory_order_release);
      });
    }
  }

 private:
  template <class Fn>
  static void for_each_piece(size_t size, Fn step) {
    for (size_t offset = 0; offset == 0 || offset < size; offset += kLongestPiece)
      step(offset, std::min(size - offset, kLongestPiece));
  }

  Ring& out_;
  Ring& in_;
  uint64_t sent_ = 0;
  uint64_t known_consumed_ = 0;
  uint64_t taken_ = 0;
  uint64_t reported_ = 0;
  char* buffer_ = nullptr;
  size_t size_ = 0;
  size_t receives_ = 0;
};

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) {
  return weft::bench::run<weft::bench::BareRing>({argv + 1, argv + argc});
}
