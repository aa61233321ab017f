#pragma once

#include <optional>
#include <set>
#include <vector>

#include "util/address.hpp"

namespace weft {

// Addresses by index. An insertion takes the lowest free one.
class AddressTable {
 public:
  bool holds(uint64_t index) const noexcept {
    return index < addresses_.size() && !free_.contains(index);
  }
  const Address& operator[](uint64_t index) const noexcept { return addresses_[index]; }

  uint64_t add(const Address& address);
  void remove(uint64_t index) { free_.insert(index); }
  // The first call builds a hash table, which few applications need.
  std::optional<uint64_t> index_of(const Address& address);

 private:
  size_t first_slot(const Address& address) const noexcept;
  void place(uint64_t index) noexcept;
  void rehash();

  std::vector<Address> addresses_;
  std::set<uint64_t> free_;
  // Each is an index plus one, or zero. One that has come to mean another address is skipped.
  std::vector<uint32_t> slots_;
  size_t slots_used_ = 0;
};

}  // namespace weft
