#pragma once

#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>
#include <weft/fi_ext_weft.h>

#include <cinttypes>

#include "core/bridge.hpp"

// Reduces every form of send and receive to one call each. An endpoint T provides:
//
//   Status send(Held&, const Transfer&);      const OpFlags& tx_flags();
//   Status receive(Held&, const Transfer&);   const OpFlags& rx_flags();
//
// and gets transfers whose flags and buffer lists have been checked. It may also have
// send_at_once() and receive_at_once(), the fast paths, which return false to leave one to those.
namespace weft {

// The flags of one direction of an endpoint.
struct OpFlags {
  uint64_t allowed = 0;
  uint64_t defaults = 0;  // for the calls that take no flags
  uint64_t forced = 0;    // FI_COMPLETION, unless completions are selective

  uint64_t implied() const noexcept { return defaults | forced; }
};

inline Status check_arguments(Iovs iovs, uint64_t flags, uint64_t allowed) {
  if ((flags & ~allowed) != 0) {
    return Log().refuse(Status::kBadFlags, "unsupported flags %#" PRIx64, flags & ~allowed);
  }
  if (iovs.size() > kIovLimit) {
    return Log().refuse(Status::kInvalid, "%zu buffers exceed the iov_limit of %zu", iovs.size(),
                        kIovLimit);
  }
  if (!iovs.empty() && iovs.data() == nullptr) return Log().refuse(Status::kInvalid, "iov is null");
  return Status::kOk;
}

inline Status check_size(size_t size, uint64_t flags, size_t inject_limit, size_t message_limit) {
  const bool inject = (flags & FI_INJECT) != 0;
  const size_t limit = inject ? inject_limit : message_limit;
  if (size <= limit) return Status::kOk;
  return Log().refuse(Status::kMessageSize, "%zu bytes exceed the %s of %zu", size,
                      inject ? "inject_size" : "max_msg_size", limit);
}

// Where the forms take a transfer. core/device_ops.hpp has the other route.
struct HostMemory {
  static constexpr bool kHasFastPath = true;

  template <class T>
  [[gnu::always_inline]] static Status send(T& self, Held& held, const Transfer& transfer) {
    return self.send(held, transfer);
  }
  template <class T>
  [[gnu::always_inline]] static Status receive(T& self, Held& held, const Transfer& transfer) {
    return self.receive(held, transfer);
  }
};

// `Tag` is empty for FI_MSG. For FI_TAGGED it is one type, and adds the tag arguments.
template <class T, class Route, class... Tag>
struct TransferForms {
  static constexpr uint64_t kKind = sizeof...(Tag) == 0 ? FI_MSG : FI_TAGGED;
  static constexpr uint64_t kForbidden = kKind == FI_TAGGED ? FI_MULTI_RECV : 0;
  static constexpr uint64_t kProbing = FI_PEEK | FI_CLAIM | FI_DISCARD | FI_WEFT_PEEK_WAIT;
  static constexpr bool kHasFastPath = Route::kHasFastPath && requires { &T::send_at_once; };
  using Message = std::conditional_t<kKind == FI_MSG, fi_msg, fi_msg_tagged>;

  // With `AtOnce`, each of the forms that send one buffer tries only the endpoint's fast path.
  template <bool AtOnce>
  [[gnu::always_inline]] static Status send_one(T& self, Held& held, const void* buffer,
                                                size_t size, void* descriptor, fi_addr_t to,
                                                void* user, uint64_t flags, uint64_t data,
                                                Tag... tag) {
    flags |= kKind | FI_SEND;
    if constexpr (kHasFastPath) {
      const iovec iov = make_iov(buffer, size);
      if (self.send_at_once(held, {{&iov, 1}, nullptr, to, user, flags, data, tag...})) [[likely]] {
        return Status::kOk;
      }
    }
    return AtOnce
               ? Status::kAgain
               : send_in_full(self, held, buffer, size, descriptor, to, user, flags, data, tag...);
  }

  // Apart, so that on the fast path the transfer never has to leave the registers.
  [[gnu::noinline]] static Status send_in_full(T& self, Held& held, const void* buffer, size_t size,
                                               void* descriptor, fi_addr_t to, void* user,
                                               uint64_t flags, uint64_t data, Tag... tag) {
    const iovec iov = make_iov(buffer, size);
    return Route::send(self, held, {{&iov, 1}, &descriptor, to, user, flags, data, tag...});
  }

  template <bool AtOnce>
  [[gnu::always_inline]] static Status send(T& self, Held& held, const void* buffer, size_t size,
                                            void* descriptor, fi_addr_t to, Tag... tag,
                                            void* user) {
    return send_one<AtOnce>(self, held, buffer, size, descriptor, to, user,
                            self.tx_flags().implied(), 0, tag...);
  }

  template <bool AtOnce>
  [[gnu::always_inline]] static Status senddata(T& self, Held& held, const void* buffer,
                                                size_t size, void* descriptor, uint64_t data,
                                                fi_addr_t to, Tag... tag, void* user) {
    return send_one<AtOnce>(self, held, buffer, size, descriptor, to, user,
                            self.tx_flags().implied() | FI_REMOTE_CQ_DATA, data, tag...);
  }

  template <bool AtOnce>
  [[gnu::always_inline]] static Status inject(T& self, Held& held, const void* buffer, size_t size,
                                              fi_addr_t to, Tag... tag) {
    return send_one<AtOnce>(self, held, buffer, size, nullptr, to, nullptr, FI_INJECT, 0, tag...);
  }

  template <bool AtOnce>
  [[gnu::always_inline]] static Status injectdata(T& self, Held& held, const void* buffer,
                                                  size_t size, uint64_t data, fi_addr_t to,
                                                  Tag... tag) {
    return send_one<AtOnce>(self, held, buffer, size, nullptr, to, nullptr,
                            FI_INJECT | FI_REMOTE_CQ_DATA, data, tag...);
  }

  static Status sendv(T& self, Held& held, const iovec* iov, void** descriptors, size_t count,
                      fi_addr_t to, Tag... tag, void* user) {
    const Message message = make_message(iov, descriptors, count, to, user, tag...);
    return sendmsg(self, held, &message, self.tx_flags().defaults);
  }

  static Status sendmsg(T& self, Held& held, const Message* message, uint64_t flags) {
    const Status status = check(message, flags, self.tx_flags().allowed);
    if (status != Status::kOk) return status;
    return Route::send(self, held,
                       from_message(*message, flags | self.tx_flags().forced | FI_SEND));
  }

  [[gnu::always_inline]] static Status recv(T& self, Held& held, void* buffer, size_t size,
                                            void* descriptor, fi_addr_t from, Tag... tag,
                                            Tag... ignore, void* user) {
    const iovec iov{buffer, size};
    return Route::receive(
        self, held,
        {{&iov, 1}, &descriptor, from, user, receive_flags(self), 0, tag..., ignore...});
  }

  [[gnu::always_inline]] static bool recv_at_once(T& self, Held& held, void* buffer, size_t size,
                                                  void* /*descriptor*/, fi_addr_t from, Tag... tag,
                                                  Tag... ignore, void* user) noexcept {
    const iovec iov{buffer, size};
    return self.receive_at_once(
        held, {{&iov, 1}, nullptr, from, user, receive_flags(self), 0, tag..., ignore...});
  }

  static Status recvv(T& self, Held& held, const iovec* iov, void** descriptors, size_t count,
                      fi_addr_t from, Tag... tag, Tag... ignore, void* user) {
    const Message message = make_message(iov, descriptors, count, from, user, tag..., ignore...);
    return recvmsg(self, held, &message, self.rx_flags().defaults & ~kForbidden);
  }

  static Status recvmsg(T& self, Held& held, const Message* message, uint64_t flags) {
    constexpr uint64_t kProbes = kKind == FI_TAGGED ? kProbing : 0;
    const Status status = check(message, flags, (self.rx_flags().allowed & ~kForbidden) | kProbes);
    if (status != Status::kOk) return status;
    return Route::receive(self, held,
                          from_message(*message, flags | self.rx_flags().forced | FI_RECV));
  }

  template <class Table>
  static constexpr Table add_sends(Table ops) noexcept {
    ops.sendv = op<&sendv>;
    ops.sendmsg = op<&sendmsg>;
    if constexpr (kHasFastPath) {
      ops.send = op_with_fast_path<&send<false>, &send<true>>;
      ops.inject = op_with_fast_path<&inject<false>, &inject<true>>;
      ops.senddata = op_with_fast_path<&senddata<false>, &senddata<true>>;
      ops.injectdata = op_with_fast_path<&injectdata<false>, &injectdata<true>>;
    } else {
      ops.send = op<&send<false>>;
      ops.inject = op<&inject<false>>;
      ops.senddata = op<&senddata<false>>;
      ops.injectdata = op<&injectdata<false>>;
    }
    return ops;
  }

  template <class Table>
  static constexpr Table add_receives(Table ops) noexcept {
    if constexpr (kHasFastPath) {
      ops.recv = op_with_leaf_path<&recv, &recv_at_once>;
    } else {
      ops.recv = op<&recv>;
    }
    ops.recvv = op<&recvv>;
    ops.recvmsg = op<&recvmsg>;
    return ops;
  }

 private:
  [[gnu::always_inline]] static uint64_t receive_flags(const T& self) noexcept {
    return (self.rx_flags().implied() & ~(kForbidden | kProbing)) | kKind | FI_RECV;
  }

  static Message make_message(const iovec* iov, void** descriptors, size_t count, fi_addr_t address,
                              void* user, uint64_t tag = 0, uint64_t ignore = 0) noexcept {
    if constexpr (kKind == FI_TAGGED) {
      return {iov, descriptors, count, address, tag, ignore, user};
    } else {
      return {iov, descriptors, count, address, user};
    }
  }

  static Status check(const Message* message, uint64_t flags, uint64_t allowed) {
    if (message == nullptr) return Log().refuse(Status::kInvalid, "msg is null");
    return check_arguments({message->msg_iov, message->iov_count}, flags, allowed);
  }

  static Transfer from_message(const Message& message, uint64_t flags) noexcept {
    Transfer transfer{.iovs = {message.msg_iov, message.iov_count},
                      .descriptors = message.desc,
                      .address = message.addr,
                      .user = message.context,
                      .flags = flags | kKind,
                      .data = message.data};
    if constexpr (kKind == FI_TAGGED) {
      transfer.tag = message.tag;
      transfer.ignore = message.ignore;
    }
    return transfer;
  }
};

// `Table` is fi_ops_msg or fi_ops_tagged, and `Directions` has FI_SEND, FI_RECV or both.
template <class Table, class T, class Route, uint64_t Directions>
constexpr Table make_transfer_ops() noexcept {
  using Forms = std::conditional_t<std::is_same_v<Table, fi_ops_msg>, TransferForms<T, Route>,
                                   TransferForms<T, Route, uint64_t>>;
  auto ops = unsupported_ops<Table>();
  if constexpr (Directions != FI_RECV) ops = Forms::add_sends(ops);
  if constexpr (Directions != FI_SEND) ops = Forms::add_receives(ops);
  return ops;
}

template <class Table, class T, uint64_t Directions = FI_SEND | FI_RECV>
inline constinit Table transfer_ops = make_transfer_ops<Table, T, HostMemory, Directions>();

}  // namespace weft
