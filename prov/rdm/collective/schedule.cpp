// The algorithms of the collectives.

#include "prov/rdm/collective/schedule.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "core/atomics.hpp"

namespace weft::rdm::collective {
namespace {

// From this size of the result on, moving the fewest bytes matters more than the fewest rounds.
constexpr size_t kLeastForRing = 64 << 10;
// How many members are sent to at once, where each gets a block of its own.
constexpr uint32_t kWindow = 16;

class Builder {
 public:
  Builder(const CollectiveCall& call, const Ranks& ranks) noexcept
      : input_(static_cast<const std::byte*>(call.buffer)),
        result_(static_cast<std::byte*>(call.result)),
        element_(size_of(call.datatype)),
        size_(call.count * element_),
        members_(ranks.count),
        own_(ranks.own),
        root_(ranks.root) {}

  void add(fi_collective_op kind) {
    switch (kind) {
      case FI_BARRIER: barrier(); break;
      case FI_BROADCAST: broadcast(); break;
      case FI_ALLTOALL: alltoall(); break;
      case FI_ALLREDUCE: size_ < kLeastForRing ? doubling_allreduce() : ring_allreduce(); break;
      case FI_ALLGATHER: total() < kLeastForRing ? bruck_allgather() : ring_allgather(); break;
      case FI_REDUCE_SCATTER: reduce_scatter(); break;
      case FI_REDUCE: reduce(); break;
      case FI_SCATTER: scatter(); break;
      case FI_GATHER: gather(); break;
    }
    wait();
  }
  Schedule take() noexcept { return std::move(schedule_); }

 private:
  // A buffer that is cut into a block for each member, as evenly as whole elements allow.
  struct Blocks {
    size_t offset(size_t rank) const noexcept {
      return (elements / count * rank + std::min(rank, elements % count)) * element;
    }
    std::byte* at(size_t rank) const noexcept { return start + offset(rank); }
    size_t size(size_t rank) const noexcept { return offset(rank + 1) - offset(rank); }

    std::byte* start;
    size_t elements;
    size_t element;
    size_t count;
  };

  // Dissemination: after the round of distance d, a member has heard of the 2d - 1 before it.
  void barrier() {
    for (uint32_t distance = 1; distance < members_; distance *= 2) {
      send(after(distance), nullptr, 0);
      receive(before(distance), nullptr, 0);
      wait();
    }
  }

  // A binomial tree: the parent is `span` before a member, and its children are at the powers of
  // two below that.
  uint32_t place_in_tree() const noexcept { return (own_ + members_ - root_) % members_; }
  uint32_t span_in_tree() const noexcept {
    return own_ == root_ ? std::bit_ceil(members_) : 1U << std::countr_zero(place_in_tree());
  }
  bool has_child_at(uint32_t distance) const noexcept {
    return distance < span_in_tree() && place_in_tree() + distance < members_;
  }

  void broadcast() {
    if (own_ != root_) receive(before(span_in_tree()), result_, size_), wait();
    for (uint32_t distance = span_in_tree() / 2; distance != 0; distance /= 2) {
      if (has_child_at(distance)) send(after(distance), result_, size_);
    }
  }

  void reduce() {
    if (own_ != root_ && !has_child_at(1)) return send(before(span_in_tree()), input_, size_);
    std::byte* sum = own_ == root_ ? result_ : scratch(size_);
    std::byte* incoming = scratch(size_);
    copy(sum, input_, size_);
    for (uint32_t distance = 1; has_child_at(distance); distance *= 2) {
      receive(after(distance), incoming, size_);
      wait();
      combine(sum, incoming, size_);
    }
    if (own_ != root_) send(before(span_in_tree()), sum, size_);
  }

  // Recursive doubling among a power of two of the members, of which the first few also stand in
  // for the rest. Both of a pair combine in the same order, so all get the same bits.
  void doubling_allreduce() {
    const uint32_t core = std::bit_floor(members_);
    if (own_ >= core) {
      send(own_ - core, input_, size_);
      wait();
      return receive(own_ - core, result_, size_);
    }
    std::byte* sum = scratch(2 * size_);
    std::byte* incoming = sum + size_;
    copy(sum, input_, size_);
    const bool stands_in = own_ + core < members_;
    if (stands_in) receive(own_ + core, incoming, size_), wait(), combine(sum, incoming, size_);
    for (uint32_t bit = 1; bit < core; bit *= 2) {
      send(own_ ^ bit, sum, size_);
      receive(own_ ^ bit, incoming, size_);
      wait();
      if ((own_ & bit) != 0) std::swap(sum, incoming);
      combine(sum, incoming, size_);
    }
    if (stands_in) send(own_ + core, sum, size_);
    copy(result_, sum, size_);
  }

  void ring_allreduce() {
    const Blocks blocks = cut(result_, size_);
    copy(result_, input_, size_);
    reduce_round_ring(blocks);
    gather_round_ring(blocks);
  }

  void reduce_scatter() {
    const Blocks blocks = cut(scratch(total()), total());
    copy(blocks.start, input_, total());
    reduce_round_ring(blocks);
    copy(result_, blocks.at(own_), size_);
  }

  void ring_allgather() {
    const Blocks blocks = cut(result_, total());
    copy(blocks.at(own_), input_, size_);
    gather_round_ring(blocks);
  }

  // Each block goes round once, and ends at its own member with everyone's share in it.
  void reduce_round_ring(const Blocks& blocks) {
    std::byte* incoming = scratch(blocks.size(0));
    for (uint32_t round = 1; round < members_; ++round) {
      const uint32_t out = before(round);
      const uint32_t in = before(round + 1);
      send(after(1), blocks.at(out), blocks.size(out));
      receive(before(1), incoming, blocks.size(in));
      wait();
      combine(blocks.at(in), incoming, blocks.size(in));
    }
  }

  void gather_round_ring(const Blocks& blocks) {
    for (uint32_t round = 1; round < members_; ++round) {
      const uint32_t out = before(round - 1);
      const uint32_t in = before(round);
      send(after(1), blocks.at(out), blocks.size(out));
      receive(before(1), blocks.at(in), blocks.size(in));
      wait();
    }
  }

  // Bruck's: a member collects the blocks from its own on, twice as many with each round.
  void bruck_allgather() {
    std::byte* known = scratch(total());
    copy(known, input_, size_);
    for (uint32_t distance = 1; distance < members_; distance *= 2) {
      const size_t size = std::min(distance, members_ - distance) * size_;
      send(before(distance), known, size);
      receive(after(distance), known + distance * size_, size);
      wait();
    }
    const size_t ahead = own_ * size_;
    copy(result_ + ahead, known, total() - ahead);
    copy(result_, known + (total() - ahead), ahead);
  }

  void alltoall() {
    const std::byte* input = input_;
    const std::less<> is_below;
    if (is_below(input_, result_ + total()) && is_below(result_, input_ + total())) {
      std::byte* kept = scratch(total());
      copy(kept, input_, total());
      input = kept;
    }
    copy(result_ + own_ * size_, input + own_ * size_, size_);
    for_each_distance([&](uint32_t distance) {
      send(after(distance), input + after(distance) * size_, size_);
      receive(before(distance), result_ + before(distance) * size_, size_);
    });
  }

  void scatter() {
    if (own_ != root_) return receive(root_, result_, size_);
    for_each_distance(
        [&](uint32_t distance) { send(after(distance), input_ + after(distance) * size_, size_); });
    wait();
    copy(result_, input_ + own_ * size_, size_);
  }

  void gather() {
    if (own_ != root_) return send(root_, input_, size_);
    copy(result_ + own_ * size_, input_, size_);
    for_each_distance([&](uint32_t distance) {
      receive(after(distance), result_ + after(distance) * size_, size_);
    });
  }

  template <class Fn>
  void for_each_distance(Fn add_steps) {
    for (uint32_t distance = 1; distance < members_; ++distance) {
      add_steps(distance);
      if (distance % kWindow == 0) wait();
    }
  }

  // A distance is at most the number of members.
  uint32_t after(uint32_t distance) const noexcept { return (own_ + distance) % members_; }
  uint32_t before(uint32_t distance) const noexcept { return after(members_ - distance); }
  size_t total() const noexcept { return members_ * size_; }
  Blocks cut(std::byte* start, size_t size) const noexcept {
    return {start, size / element_, element_, members_};
  }

  std::byte* scratch(size_t size) {
    return schedule_.scratch.emplace_back(std::make_unique_for_overwrite<std::byte[]>(size)).get();
  }
  void send(uint32_t rank, const std::byte* from, size_t size) {
    schedule_.steps.push_back({Step::Kind::kSend, rank, nullptr, from, size});
  }
  void receive(uint32_t rank, std::byte* to, size_t size) {
    schedule_.steps.push_back({Step::Kind::kReceive, rank, to, nullptr, size});
  }
  void wait() { schedule_.steps.push_back({Step::Kind::kWait}); }
  void copy(std::byte* to, const std::byte* from, size_t size) {
    if (size != 0 && to != from) schedule_.steps.push_back({Step::Kind::kCopy, 0, to, from, size});
  }
  void combine(std::byte* to, const std::byte* from, size_t size) {
    schedule_.steps.push_back({Step::Kind::kReduce, 0, to, from, size});
  }

  const std::byte* input_;
  std::byte* result_;
  size_t element_;
  size_t size_;  // of `count` elements
  uint32_t members_;
  uint32_t own_;
  uint32_t root_;
  Schedule schedule_;
};

}  // namespace

Schedule make_schedule(const CollectiveCall& call, const Ranks& ranks, bool ends_with_barrier) {
  Builder builder(call, ranks);
  builder.add(call.kind);
  if (ends_with_barrier) builder.add(FI_BARRIER);
  return builder.take();
}

}  // namespace weft::rdm::collective
