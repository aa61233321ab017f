#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "tests/mpi/payload.hpp"

namespace weft::mpi_test {

// A committed datatype over bytes, with the offset of each byte in the order it travels.
class Layout {
 public:
  static Layout contiguous(int bytes) { return strided(1, bytes, bytes); }

  static Layout strided(int blocks, int length, int stride) {
    Layout layout;
    for (int block = 0; block < blocks; ++block) layout.add_block(block * stride, length);
    MPI_Type_vector(blocks, length, stride, MPI_BYTE, &layout.type_);
    MPI_Type_commit(&layout.type_);
    return layout;
  }

  // Blocks of uneven lengths, at descending addresses.
  static Layout scattered(int bytes) {
    Layout layout;
    std::vector<int> lengths;
    std::vector<int> starts;
    for (int remaining = bytes; remaining > 0; remaining -= lengths.back()) {
      lengths.push_back(std::min(remaining, 1 + remaining % 29));
      starts.push_back(2 * (remaining - lengths.back()));
      layout.add_block(starts.back(), lengths.back());
    }
    MPI_Type_indexed(static_cast<int>(lengths.size()), lengths.data(), starts.data(), MPI_BYTE,
                     &layout.type_);
    MPI_Type_commit(&layout.type_);
    return layout;
  }

  Layout(Layout&& other) noexcept
      : type_(std::exchange(other.type_, MPI_DATATYPE_NULL)),
        offsets_(std::move(other.offsets_)),
        extent_(other.extent_) {}

  ~Layout() {
    if (type_ != MPI_DATATYPE_NULL) MPI_Type_free(&type_);
  }

  MPI_Datatype type() const { return type_; }
  size_t size() const { return offsets_.size(); }
  std::vector<uint8_t> blank() const { return std::vector<uint8_t>(extent_, kGap); }

  // The memory that holds this message in this layout.
  std::vector<uint8_t> image(const Message& message) const {
    Payload packed(message);
    std::vector<uint8_t> memory = blank();
    for (size_t i = 0; i < size(); ++i) memory[offsets_[i]] = packed.data()[i];
    return memory;
  }

 private:
  static constexpr uint8_t kGap = 0x5A;

  Layout() = default;

  void add_block(int start, int length) {
    for (int i = 0; i < length; ++i) offsets_.push_back(start + i);
    extent_ = std::max(extent_, start + length);
  }

  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  std::vector<int> offsets_;
  int extent_ = 0;
};

}  // namespace weft::mpi_test
