#pragma once

#include "core/av.hpp"
#include "util/cache_line.hpp"

namespace weft::rdm {

// A sender, as matching knows it: one object for each address, whichever of its contexts sends, and
// whether or not it is in the AV.
class alignas(kCacheLine) Source : public Users {
 public:
  explicit Source(const Address& address) noexcept : address_(address) {}

  const Address& address() const noexcept { return address_; }

  // What completions call it, if it is in the AV. The AV's version is read first,
  // so a change during the lookup only makes us look again.
  std::optional<fi_addr_t> name_in(Av& av) const noexcept {
    if (const uint64_t now = av.version(); now != version_) {
      name_ = FI_ADDR_NOTAVAIL;
      if (attempt([&] { name_ = av.name_source(address_).value_or(FI_ADDR_NOTAVAIL); }) ==
          Status::kOk)
        version_ = now;
    }
    return name_ != FI_ADDR_NOTAVAIL ? std::optional(name_) : std::nullopt;
  }

  mutable size_t unexpected_bytes = 0;

 private:
  Address address_;
  mutable uint64_t version_ = 0;
  mutable fi_addr_t name_ = FI_ADDR_NOTAVAIL;
};

}  // namespace weft::rdm
