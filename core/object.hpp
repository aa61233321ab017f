#pragma once

#include <cinttypes>

#include "core/bridge.hpp"
#include "util/use.hpp"

namespace weft {

// The base of everything that an application holds a fid of. `Handle` is its fid_* structure.
template <class Handle>
class Object : public Handle, public Users {
 public:
  using Fid = Handle;

  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

 protected:
  Object(size_t fclass, fi_ops& common_ops, void* context) noexcept
      : Handle{.fid = {.fclass = fclass, .context = context, .ops = &common_ops}} {}
  ~Object() = default;
};

// An object's before_close() may give an error for fi_close to return, but cannot keep it open.
template <class T>
Status close_object(T& object) {
  if (object.in_use()) {
    return Log().refuse(Status::kBusy,
                        "cannot close an object while others are bound to it or "
                        "were opened from it");
  }
  Status status = Status::kOk;
  if constexpr (requires { &T::before_close; }) status = object.before_close();
  delete &object;
  return status;
}

// The operations common to all fids: close, and bind, control and ops_open where T has them.
template <class T>
constexpr fi_ops common_ops_of() noexcept {
  auto ops = unsupported_ops<fi_ops>();
  ops.close = op<&close_object<T>>;
  if constexpr (requires { &T::bind; }) ops.bind = op<&T::bind>;
  if constexpr (requires { &T::control; }) ops.control = op<&T::control>;
  if constexpr (requires { &T::open_ops; }) ops.ops_open = op<&T::open_ops>;
  return ops;
}

template <class T>
inline constinit fi_ops fid_ops = common_ops_of<T>();

// Returns null for a fid of another kind, or of another provider.
template <class T>
T* object_cast(fid* handle) noexcept {
  if (handle == nullptr || handle->ops != &fid_ops<T>) return nullptr;
  return &bridge::object_from<T>(handle);
}

// Fails a control call whose argument `name` is null.
template <class T>
T& required(T* argument, const char* name, Log log = Log()) {
  if (argument == nullptr) log.fail(Status::kInvalid, "%s is null", name);
  return *argument;
}

template <class T, class... Args>
void open_object(typename T::Fid** result, Args&&... args) {
  required(result, "the pointer for the new object");
  *result = new T(std::forward<Args>(args)...);
}

inline void allow_flags(uint64_t flags, uint64_t allowed, Log log = Log()) {
  if ((flags & ~allowed) != 0) {
    log.fail(Status::kBadFlags, "unsupported flags %#" PRIx64, flags & ~allowed);
  }
}

}  // namespace weft
