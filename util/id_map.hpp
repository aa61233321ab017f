#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace weft {

// Maps 32-bit numbers to pointers by open addressing: a hit is a multiplication and two loads.
template <class T>
class IdMap {
 public:
  T* find(uint32_t id) const noexcept { return slots_[locate(id)].value; }

  // The id must not be present.
  void insert(uint32_t id, T& value) {
    if (2 * (size_ + 1) > slots_.size()) grow();
    slots_[locate(id)] = {id, &value};
    ++size_;
  }

  void erase(uint32_t id) noexcept {
    size_t at = locate(id);
    if (slots_[at].value == nullptr) return;
    slots_[at] = {};
    --size_;
    // Entries that were pushed past the hole would no longer be found: place them again.
    for (at = (at + 1) & mask_; slots_[at].value != nullptr; at = (at + 1) & mask_) {
      const Slot moved = std::exchange(slots_[at], {});
      slots_[locate(moved.id)] = moved;
    }
  }

  template <class Fn>
  void for_each(Fn visit) const {
    for (const Slot& slot : slots_) {
      if (slot.value != nullptr) visit(*slot.value);
    }
  }

 private:
  struct Slot {
    uint32_t id = 0;
    T* value = nullptr;
  };

  // Returns the id's slot, or the empty one where it would go.
  size_t locate(uint32_t id) const noexcept {
    size_t at = ((id * 0x9E3779B97F4A7C15ULL) >> 32) & mask_;
    while (slots_[at].value != nullptr && slots_[at].id != id) at = (at + 1) & mask_;
    return at;
  }

  void grow() {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
    mask_ = slots_.size() - 1;
    for (const Slot& slot : old) {
      if (slot.value != nullptr) slots_[locate(slot.id)] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(1);
  size_t mask_ = 0;
  size_t size_ = 0;
};

}  // namespace weft
