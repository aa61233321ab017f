#pragma once

#include "core/hmem/memory.hpp"
#include "core/transfer_ops.hpp"

// The tables of sends and receives for a domain with FI_HMEM. An endpoint T also provides these,
// which first look for device memory among the buffers:
//
//   Status send_any(Held&, const Transfer&);   Status receive_any(Held&, const Transfer&);
namespace weft {

struct AnyMemory {
  static constexpr bool kHasFastPath = false;

  template <class T>
  static Status send(T& self, Held& held, const Transfer& transfer) {
    return self.send_any(held, transfer);
  }
  template <class T>
  static Status receive(T& self, Held& held, const Transfer& transfer) {
    return self.receive_any(held, transfer);
  }
};

// An entry that leaves a call without a descriptor to the host's table.
template <const auto& Host, const auto& Any, auto Slot>
struct ByDescriptor {
  template <class Buffer, class... Args>
  constexpr operator bridge::Entry<ssize_t, fid_ep*, Buffer, size_t, void*, Args...>()
      const noexcept {
    return [](fid_ep* ep, Buffer buffer, size_t size, void* descriptor, Args... args) {
      constexpr auto kHost = Host.*Slot;
      constexpr auto kAny = Any.*Slot;
      return descriptor == nullptr ? kHost(ep, buffer, size, descriptor, args...)
                                   : kAny(ep, buffer, size, descriptor, args...);
    };
  }
};

template <class Table, class T, uint64_t Directions>
struct DeviceOps {
  static constexpr Table kHost = make_transfer_ops<Table, T, HostMemory, Directions>();
  static constexpr Table kAny = make_transfer_ops<Table, T, AnyMemory, Directions>();

  static inline constinit Table any = kAny;
  // With FI_MR_HMEM device memory has a descriptor, and is never injected.
  static inline constinit Table described = [] {
    Table ops = kAny;
    ops.inject = kHost.inject;
    ops.injectdata = kHost.injectdata;
    ops.send = ByDescriptor<kHost, kAny, &Table::send>();
    ops.senddata = ByDescriptor<kHost, kAny, &Table::senddata>();
    ops.recv = ByDescriptor<kHost, kAny, &Table::recv>();
    return ops;
  }();
};

// As transfer_ops, for a domain that has this device memory, or null.
template <class Table, class T, uint64_t Directions = FI_SEND | FI_RECV>
Table* transfer_ops_for(const hmem::Memory* memory) noexcept {
  using Ops = DeviceOps<Table, T, Directions>;
  if (memory == nullptr) return &transfer_ops<Table, T, Directions>;
  return memory->needs_descriptors() ? &Ops::described : &Ops::any;
}

}  // namespace weft
