#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

#include "tests/mpi/harness.hpp"
#include "tests/mpi/payload.hpp"

namespace weft::mpi_test {

enum class Flavor { kCreate, kAllocate, kDynamic };

// Under kPscw, kExclusive and kShared, a rank may access only its right neighbour.
enum class Sync { kFence, kPscw, kExclusive, kShared, kLockAll };

template <class Integer>
MPI_Datatype signed_type() {
  static_assert(sizeof(Integer) == sizeof(int32_t) || sizeof(Integer) == sizeof(int64_t));
  return sizeof(Integer) == sizeof(int32_t) ? MPI_INT32_T : MPI_INT64_T;
}

// An MPI window, addressed by rank and byte offset whatever its flavor. It starts blank. Making
// and destroying it are collective. Within an epoch, one word may see only one kind of accumulate.
class Window {
 public:
  Window(const Group& group, size_t bytes, Flavor flavor = Flavor::kCreate);
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window();

  MPI_Win handle() const { return handle_; }
  MPI_Aint at(int rank, size_t offset) const { return MPI_Aint_add(starts_[rank], offset); }
  // Replaces a dynamic window's memory with new, blank memory. Collective.
  void reattach(size_t bytes);

  // Calls `access` inside an epoch. Collective: it sees what every rank stored before the call,
  // and on return the accesses of every rank are complete.
  void epoch(Sync sync, const std::function<void()>& access);
  // Orders loads and stores with passive-target epochs. Collective, and outside any epoch.
  void settle();

  void put(const void* data, size_t size, int rank, size_t offset);
  void get(void* data, size_t size, int rank, size_t offset);

  // These two flush, and return the old value.
  template <class Integer>
  Integer fetch_and_op(Integer operand, MPI_Op op, int rank, size_t offset) {
    Integer old = -1;
    MPI_Fetch_and_op(&operand, &old, signed_type<Integer>(), rank, at(rank, offset), op, handle_);
    MPI_Win_flush(rank, handle_);
    return old;
  }

  template <class Integer>
  Integer compare_and_swap(Integer expected, Integer desired, int rank, size_t offset) {
    Integer old = -1;
    MPI_Compare_and_swap(&desired, &expected, &old, signed_type<Integer>(), rank, at(rank, offset),
                         handle_);
    MPI_Win_flush(rank, handle_);
    return old;
  }

  // This rank's part.
  uint8_t* data() { return data_; }

  template <class Value>
  Value load(size_t offset) const {
    Value value;
    std::memcpy(&value, data_ + offset, sizeof value);
    return value;
  }

  template <class Value>
  void store(size_t offset, Value value) {
    std::memcpy(data_ + offset, &value, sizeof value);
  }

  void blank(size_t offset, size_t size);
  // Checks that the message is at this offset, between kMargin blank bytes on either side.
  void verify(const Message& message, size_t offset) const;

  static constexpr size_t kMargin = 33;  // odd, to leave messages unaligned

 private:
  void attach(size_t bytes);
  void start_ring_epoch();

  const Group& group_;
  Flavor flavor_;
  MPI_Win handle_ = MPI_WIN_NULL;
  std::vector<uint8_t> owned_;
  uint8_t* data_ = nullptr;
  std::vector<MPI_Aint> starts_;
};

}  // namespace weft::mpi_test
