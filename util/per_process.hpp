#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>
#include <mutex>

namespace weft {

// The process's one T, which lives while somebody holds it. A forked child gets its own, and a new
// mutex, since the parent's threads do not exist there.
template <class T>
std::shared_ptr<T> per_process() {
  struct Holder {
    const pid_t owner = getpid();
    std::mutex mutex;
    std::weak_ptr<T> instance;
    Holder* inherited = nullptr;
  };
  // This is never destroyed, because the application may close objects from its own exit handlers.
  static constinit std::atomic<Holder*> current{nullptr};

  Holder* holder = current;
  while (holder == nullptr || holder->owner != getpid()) {
    auto fresh = std::make_unique<Holder>();
    fresh->inherited = holder;
    if (current.compare_exchange_strong(holder, fresh.get())) holder = fresh.release();
  }
  const std::lock_guard guard(holder->mutex);
  std::shared_ptr<T> instance = holder->instance.lock();
  if (!instance) holder->instance = instance = std::make_shared<T>();
  return instance;
}

}  // namespace weft
