#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

#include "util/assert.hpp"
#include "util/mutex.hpp"
#include "util/spinlock.hpp"

namespace weft {

enum class LockKind : uint8_t { kNoop, kMutex, kSpin };

// A lock whose kind is chosen when it is created. In debug builds every kind knows its owner,
// so the no-op kind catches an application that breaks its threading promise.
class Genlock {
 public:
  explicit Genlock(LockKind kind) noexcept : kind_(kind) {}

  bool is_noop() const noexcept { return kind_ == LockKind::kNoop; }

  [[gnu::always_inline]] void lock() noexcept {
    if (!is_noop()) [[unlikely]] {
      kind_ == LockKind::kSpin ? spinlock_.lock() : mutex_.lock();
    }
    enter();
  }

  [[gnu::always_inline]] bool try_lock() noexcept {
    if (!is_noop()) [[unlikely]] {
      if (!(kind_ == LockKind::kSpin ? spinlock_.try_lock() : mutex_.try_lock())) return false;
    }
    enter();
    return true;
  }

  [[gnu::always_inline]] void unlock() noexcept {
    leave();
    if (!is_noop()) [[unlikely]] {
      kind_ == LockKind::kSpin ? spinlock_.unlock() : mutex_.unlock();
    }
  }

  // The data path uses this guard, because a compiler may leave std::lock_guard out of line.
  class Guard {
   public:
    [[gnu::always_inline]] explicit Guard(Genlock& lock) noexcept : lock_(lock) { lock_.lock(); }
    [[gnu::always_inline]] ~Guard() { lock_.unlock(); }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

   private:
    Genlock& lock_;
  };

  // The guard for a caller that has already found the kind to be no-op: empty in release builds.
  class NoopGuard {
   public:
    explicit NoopGuard(Genlock& lock) noexcept : lock_(lock) {
      WEFT_ASSERT(lock.is_noop(), "a real lock was skipped");
      lock_.enter();
    }
    ~NoopGuard() { lock_.leave(); }
    NoopGuard(const NoopGuard&) = delete;
    NoopGuard& operator=(const NoopGuard&) = delete;

   private:
    Genlock& lock_;
  };

  void assert_held() const noexcept {
#ifndef NDEBUG
    WEFT_ASSERT(owner_.load(std::memory_order_relaxed) == std::this_thread::get_id(),
                "this thread does not hold the genlock");
#endif
  }

 private:
  // The accesses are relaxed, so that owner tracking hides no race from ThreadSanitizer.
  void enter() noexcept {
#ifndef NDEBUG
    const auto previous = owner_.exchange(std::this_thread::get_id(), std::memory_order_relaxed);
    WEFT_ASSERT(previous == std::thread::id(),
                "the genlock was entered twice: calls break the domain's threading model");
#endif
  }

  void leave() noexcept {
#ifndef NDEBUG
    assert_held();
    owner_.store(std::thread::id(), std::memory_order_relaxed);
#endif
  }

  const LockKind kind_;
  Spinlock spinlock_;
  Mutex mutex_;
#ifndef NDEBUG
  std::atomic<std::thread::id> owner_{std::thread::id()};
#endif
};

}  // namespace weft
