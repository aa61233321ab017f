#pragma once

#include <mutex>
#include <utility>

#include "core/context.hpp"
#include "util/genlock.hpp"
#include "util/pool.hpp"

namespace weft {

// A genlock and the operation contexts that it guards.
class Progress {
 public:
  // Proof that the lock is held, and the only way to the pool. Only the lock creates one.
  class Held {
   public:
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;

    // Whether alloc_context() would need no memory.
    [[gnu::always_inline]] bool has_spare_context() const noexcept {
      return progress_.contexts_.has_spare();
    }

    // The transfer has at most kIovLimit buffers.
    [[gnu::always_inline]] Context& alloc_context(const Transfer& transfer) {
      progress_.lock_.assert_held();
      Context& context = progress_.contexts_.take();
      context.user = transfer.user;
      context.flags = transfer.flags;
      context.data = transfer.data;
      context.tag = transfer.tag;
      context.ignore = transfer.ignore;
      context.capacity = total_size(transfer.iovs);
      context.received = 0;
      context.status = Status::kOk;
      context.iov_count = static_cast<uint8_t>(transfer.iovs.size());
      for (size_t i = 0; i < transfer.iovs.size(); ++i) context.iov[i] = transfer.iovs[i];
      return context;
    }

    Context& alloc_context(const Transfer& transfer, const Access& access) {
      Context& context = alloc_context(transfer);
      try {
        keep_access(context, access);
      } catch (...) {
        free_context(context);
        throw;
      }
      return context;
    }

    // Changes nothing if it throws.
    KeptAccess& keep_access(Context& context, const Access& access) {
      progress_.lock_.assert_held();
      KeptAccess& kept = progress_.accesses_.take();
      static_cast<Access&>(kept) = access;
      kept.posted = kept.fetched = kept.first_work = kept.last_work = 0;
      kept.first_missed = SIZE_MAX;
      kept.may_share = context.device != nullptr;
      kept.staged = nullptr;
      kept.descriptors = {};
      context.access = &kept;
      return kept;
    }

    [[gnu::always_inline]] void free_context(Context& context) noexcept {
      if (context.attachment || context.device || context.access != nullptr) [[unlikely]] {
        free_extras(context);
      }
      free_plain_context(context);
    }
    // For one that has no attachment, no device memory and no Access.
    [[gnu::always_inline]] void free_plain_context(Context& context) noexcept {
      progress_.lock_.assert_held();
      WEFT_ASSERT(!context.linked(), "freed a context that is still on a list");
      WEFT_ASSERT(!context.attachment && !context.device && context.access == nullptr,
                  "a context is not plain");
      progress_.contexts_.give(context);
    }
    // Makes a context such a one.
    [[gnu::noinline]] void free_extras(Context& context) noexcept {
      context.attachment.reset();
      context.device.reset();
      if (context.access != nullptr)
        progress_.accesses_.give(*std::exchange(context.access, nullptr));
    }

   private:
    friend class Progress;
    explicit Held(Progress& progress) noexcept : progress_(progress) {}

    Progress& progress_;
  };

  explicit Progress(LockKind kind) noexcept : lock_(kind) {}

  bool is_noop() const noexcept { return lock_.is_noop(); }
  // Whether nobody holds the lock at this moment.
  bool is_free() noexcept { return std::unique_lock(lock_, std::try_to_lock).owns_lock(); }

  template <class Fn>
  [[gnu::always_inline]] auto with_lock(Fn call) {
    const Genlock::Guard guard(lock_);
    Held held(*this);
    return call(held);
  }

  // The caller must have checked is_noop().
  template <class Fn>
  [[gnu::always_inline]] auto with_noop_lock(Fn call) {
    const Genlock::NoopGuard guard(lock_);
    Held held(*this);
    return call(held);
  }

 private:
  Genlock lock_;
  Pool<Context> contexts_;
  Pool<KeptAccess, 32> accesses_;
};

using Held = Progress::Held;

}  // namespace weft
