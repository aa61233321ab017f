#pragma once

#include <cerrno>
#include <memory>
#include <new>
#include <system_error>

namespace weft::softverbs {

// Runs a control call, and returns zero or the errno of what it threw, which it also stores.
template <class Fn>
int errno_of(Fn call) noexcept {
  try {
    call();
    return 0;
  } catch (const std::system_error& error) {
    return errno = error.code().value();
  } catch (const std::exception&) {
    return errno = ENOMEM;
  }
}

// A new object, or null with errno set.
template <class T, class... Args>
T* create(Args&&... args) noexcept {
  T* object = nullptr;
  const int error =
      errno_of([&] { object = std::make_unique<T>(std::forward<Args>(args)...).release(); });
  if (error != 0) errno = error;
  return object;
}

template <class T, class Handle>
int destroy_if_unused(Handle* handle) noexcept {
  auto* object = static_cast<T*>(handle);
  if (object->in_use()) return errno = EBUSY;
  delete object;
  return 0;
}

}  // namespace weft::softverbs
