#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace weft {

// Counts the objects that depend on this one. It cannot be closed while there are any.
class Users {
 public:
  bool in_use() const noexcept { return count_ != 0; }

 private:
  template <class>
  friend class Use;

  mutable std::atomic<uint32_t> count_{0};
};

// A pointer, possibly null, that counts as a user of its target.
template <class T>
class Use {
 public:
  Use() = default;
  explicit Use(T* target) noexcept : target_(target) {
    if (target_ != nullptr) ++static_cast<const Users*>(target_)->count_;
  }
  Use(Use&& other) noexcept : target_(std::exchange(other.target_, nullptr)) {}
  Use& operator=(Use other) noexcept {
    std::swap(target_, other.target_);
    return *this;
  }
  ~Use() {
    if (target_ != nullptr) --static_cast<const Users*>(target_)->count_;
  }

  T* get() const noexcept { return target_; }
  T* operator->() const noexcept { return target_; }
  T& operator*() const noexcept { return *target_; }
  explicit operator bool() const noexcept { return target_ != nullptr; }

 private:
  T* target_ = nullptr;
};

}  // namespace weft
