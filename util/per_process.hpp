#pragma once

#include <unistd.h>

#include <memory>
#include <mutex>

namespace weft {

// The process's one T, which lives while somebody holds it. A forked child gets its own, since
// the parent's threads do not exist there.
template <class T>
std::shared_ptr<T> per_process() {
  struct Holder {
    std::mutex mutex;
    std::weak_ptr<T> instance;
    pid_t owner = 0;
  };
  // Never destroyed: the application may close objects from its own exit handlers.
  static Holder& holder = *new Holder;

  const std::lock_guard guard(holder.mutex);
  std::shared_ptr<T> instance = holder.owner == getpid() ? holder.instance.lock() : nullptr;
  if (!instance) {
    instance = std::make_shared<T>();
    holder.instance = instance;
    holder.owner = getpid();
  }
  return instance;
}

}  // namespace weft
