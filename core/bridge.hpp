#pragma once

#include <rdma/fabric.h>

#include <array>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "core/log.hpp"
#include "core/progress.hpp"

// Turns C++ functions into the entries of libfabric's operation tables:
//
//   auto ops = unsupported_ops<fi_ops_cm>();
//   ops.listen = op<&PassiveEndpoint::listen>;
//
// The function is a method, or takes its object first. If Held& comes next, it runs under the lock
// of the object's progress(), as does the object's after_refusal(), if it has one and the function
// returns an error. No exception gets past an entry.
namespace weft {
namespace bridge {

template <class R, class... Args>
using Entry = R (*)(Args...);

template <class T, class R, class... Args>
T& object_of(R (T::*)(Args...));
template <class T, class R, class... Args>
T& object_of(R (T::*)(Args...) const);
template <class T, class R, class... Args>
T& object_of(R (*)(T&, Args...));

template <auto Fn>
using ObjectOf = std::remove_reference_t<decltype(object_of(Fn))>;

// Every fid_* structure starts with its fid, so the handle may be either.
template <class T, class Handle>
T& object_from(Handle* handle) noexcept {
  static_assert(std::is_same_v<Handle, fid> || std::is_same_v<Handle, typename T::Fid>);
  return static_cast<T&>(*reinterpret_cast<typename T::Fid*>(handle));
}

template <class R>
R error_result(Status status) noexcept {
  if constexpr (std::is_pointer_v<R>) {
    return nullptr;
  } else {
    return static_cast<R>(status);
  }
}

template <class R, class Fn>
[[gnu::always_inline]] inline R contain(Fn call) {
  try {
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
      return 0;
    } else {
      return static_cast<R>(call());
    }
  } catch (...) {
    return error_result<R>(status_of_exception());
  }
}

template <auto Fn, class R, class Handle, class... Args>
R enter(Handle* handle, Args... args) {
  return contain<R>([&] { return std::invoke(Fn, object_from<ObjectOf<Fn>>(handle), args...); });
}

template <auto Fn, class T, class... Args>
[[gnu::always_inline]] inline Status call_held(T& self, Held& held, Args... args) {
  const Status status = std::invoke(Fn, self, held, args...);
  if constexpr (requires { &T::after_refusal; }) {
    if (status != Status::kOk) [[unlikely]] {
      self.after_refusal(held);
    }
  }
  return status;
}

// This is enter_held() for a real lock. It is out of line so that the no-op lock costs one branch.
template <auto Fn, class R, class Handle, class... Args>
[[gnu::noinline]] R enter_locked(Handle* handle, Args... args) {
  auto& self = object_from<ObjectOf<Fn>>(handle);
  const auto call = [&](Held& held) { return call_held<Fn>(self, held, args...); };
  return contain<R>([&] { return self.progress().with_lock(call); });
}

template <auto Fn, class R, class Handle, class... Args>
R enter_held(Handle* handle, Args... args) {
  auto& self = object_from<ObjectOf<Fn>>(handle);
  if (!self.progress().is_noop()) return enter_locked<Fn, R>(handle, args...);
  const auto call = [&](Held& held) { return call_held<Fn>(self, held, args...); };
  return contain<R>([&] { return self.progress().with_noop_lock(call); });
}

// Only a fast path that has failed needs the arguments again. The empty asm keeps them on the
// stack, where each costs one instruction. In a register that survives a call it would cost three.
template <auto Fn, auto Fast, class R, class Handle, class... Args>
R enter_fast(Handle* handle, Args... args) {
  auto& self = object_from<ObjectOf<Fn>>(handle);
  if (!self.progress().is_noop()) return enter_locked<Fn, R>(handle, args...);
  std::tuple kept{handle, args...};
  asm("" : "+m"(kept));
  const Status status = self.progress().with_noop_lock([&](
      Held & held) __attribute__((always_inline)) { return Fast(self, held, args...); });
  if (status == Status::kOk) [[likely]] {
    return 0;
  }
  return std::apply(enter_locked<Fn, R, Handle, Args...>, kept);
}

// The same for a fast path that calls nothing, and so leaves the arguments in their registers.
template <auto Fn, auto Fast, class R, class Handle, class... Args>
R enter_leaf(Handle* handle, Args... args) {
  auto& self = object_from<ObjectOf<Fn>>(handle);
  if (self.progress().is_noop() &&
      self.progress().with_noop_lock([&](Held & held) __attribute__((always_inline)) {
        return Fast(self, held, args...);
      })) [[likely]] {
    return 0;
  }
  return enter_locked<Fn, R>(handle, args...);
}

template <auto Fn, auto Fast>
struct OpWithLeafPath {
  template <class R, class Handle, class... Args>
  constexpr operator Entry<R, Handle*, Args...>() const noexcept {
    return &enter_leaf<Fn, Fast, R, Handle, Args...>;
  }
};

template <auto Fn, auto Fast>
struct OpWithFastPath {
  template <class R, class Handle, class... Args>
  constexpr operator Entry<R, Handle*, Args...>() const noexcept {
    return &enter_fast<Fn, Fast, R, Handle, Args...>;
  }
};

template <auto Fn>
struct Op {
  template <class R, class Handle, class... Args>
  constexpr operator Entry<R, Handle*, Args...>() const noexcept {
    if constexpr (std::is_invocable_v<decltype(Fn), ObjectOf<Fn>&, Held&, Args...>) {
      return &enter_held<Fn, R, Handle, Args...>;
    } else {
      return &enter<Fn, R, Handle, Args...>;
    }
  }
};

struct Unsupported {
  template <class R, class... Args>
  constexpr operator Entry<R, Args...>() const noexcept {
    return [](Args...) { return error_result<R>(Status::kNotImplemented); };
  }
};

}  // namespace bridge

template <auto Fn>
inline constexpr bridge::Op<Fn> op;

// Under the no-op lock `Fast` is tried first. It cannot throw, and changes nothing unless it
// succeeds.
template <auto Fn, auto Fast>
inline constexpr bridge::OpWithFastPath<Fn, Fast> op_with_fast_path;
// Here `Fast` makes no call, and returns whether it has succeeded.
template <auto Fn, auto Fast>
inline constexpr bridge::OpWithLeafPath<Fn, Fast> op_with_leaf_path;

// A table with its size set, whose every entry answers -FI_ENOSYS.
template <class Table>
constexpr Table unsupported_ops() noexcept {
  constexpr size_t kEntries = (sizeof(Table) - sizeof(size_t)) / sizeof(void (*)());
  return []<size_t... Index>(std::index_sequence<Index...>) {
    return Table{sizeof(Table), (static_cast<void>(Index), bridge::Unsupported())...};
  }
  (std::make_index_sequence<kEntries>());
}

// Later headers add entries, and call some of them without looking at the table's size.
template <class Table>
struct Padded : Table {
  constexpr Padded(const Table& known) noexcept : Table(known) {  // NOLINT(*-explicit-*)
    later.fill(bridge::Unsupported());
  }

  std::array<int (*)(), 8> later{};
};

template <class Table>
inline constinit Table no_ops = unsupported_ops<Table>();

}  // namespace weft
