#include "core/address_table.hpp"

#include <bit>
#include <string_view>

namespace weft {

uint64_t AddressTable::add(const Address& address) {
  if (free_.empty()) addresses_.push_back(address);
  const uint64_t index =
      free_.empty() ? addresses_.size() - 1 : free_.extract(free_.begin()).value();
  addresses_[index] = address;
  2 * slots_used_ < slots_.size() ? place(index) : slots_.clear();
  return index;
}

std::optional<uint64_t> AddressTable::index_of(const Address& address) {
  if (slots_.empty()) rehash();
  for (size_t at = first_slot(address); slots_[at] != 0; at = (at + 1) % slots_.size()) {
    const uint64_t index = slots_[at] - 1;
    if (addresses_[index] == address && holds(index)) return index;
  }
  return std::nullopt;
}

size_t AddressTable::first_slot(const Address& address) const noexcept {
  const std::string_view host(reinterpret_cast<const char*>(address.host().data()),
                              address.host().size());
  return (std::hash<std::string_view>()(host) + address.port() * size_t{0x9E3779B1}) %
         slots_.size();
}

void AddressTable::place(uint64_t index) noexcept {
  size_t at = first_slot(addresses_[index]);
  while (slots_[at] != 0) at = (at + 1) % slots_.size();
  slots_[at] = static_cast<uint32_t>(index + 1);
  ++slots_used_;
}

void AddressTable::rehash() {
  slots_.assign(std::bit_ceil(3 * addresses_.size() + 8), 0);
  slots_used_ = 0;
  for (uint64_t index = 0; index < addresses_.size(); ++index) {
    if (holds(index)) place(index);
  }
}

}  // namespace weft
