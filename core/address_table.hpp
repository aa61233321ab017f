#pragma once

#include <optional>
#include <set>
#include <vector>

#include "util/address.hpp"

namespace weft {

// The addresses of an AV, by index. An insertion takes the lowest free index.
class AddressTable {
 public:
  bool holds(uint64_t index) const noexcept {
    return index < addresses_.size() && !free_.contains(index);
  }
  // Every index is below this.
  uint64_t bound() const noexcept { return addresses_.size(); }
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
  // A slot holds an index plus one, or zero if it is empty. A lookup skips a slot whose index has
  // since been given to another address.
  std::vector<uint32_t> slots_;
  size_t slots_used_ = 0;
};

}  // namespace weft
