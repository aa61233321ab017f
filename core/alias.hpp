#pragma once

#include <rdma/fi_cm.h>

#include "core/atomic_ops.hpp"
#include "core/collective_ops.hpp"
#include "core/device_ops.hpp"
#include "core/endpoint_base.hpp"
#include "core/options.hpp"

namespace weft {

// Another handle of the endpoint T, with its own default flags.
template <class T>
class Alias : public Object<fid_ep> {
 public:
  // Handles the FI_ALIAS command, on the endpoint or on one of its aliases.
  static Status open(T& target, OpFlags tx, OpFlags rx, void* argument) {
    auto request = required(static_cast<struct fi_alias*>(argument), "arg");
    required(request.fid, "alias_ep");
    const Status status = control_op_flags(FI_SETOPSFLAG, &request.flags, &tx, rx);
    if (status == Status::kOk) *request.fid = &(new Alias(target, tx, rx))->fid;
    return status;
  }

  // The forced flags are read from the endpoint each time, because its CQs may be bound after the
  // alias was opened.
  OpFlags tx_flags() const noexcept {
    return {tx_.allowed, tx_.defaults, target_->tx_flags().forced};
  }
  OpFlags rx_flags() const noexcept {
    return {rx_.allowed, rx_.defaults, target_->rx_flags().forced};
  }
  Progress& progress() noexcept { return target_->progress(); }

  [[gnu::noinline]] Status send(Held& held, const Transfer& transfer) {
    return target_->send(held, transfer);
  }
  Status receive(Held& held, const Transfer& transfer) { return target_->receive(held, transfer); }
  Status send_any(Held& held, const Transfer& transfer) {
    return target_->send_any(held, transfer);
  }
  Status receive_any(Held& held, const Transfer& transfer) {
    return target_->receive_any(held, transfer);
  }
  Status access(Held& held, const Transfer& transfer, const Access& access) {
    return target_->access(held, transfer, access);
  }
  Status start_collective(Held& held, const CollectiveCall& call) {
    return target_->start_collective(held, call);
  }
  void after_refusal(Held& held) {
    if constexpr (requires { &T::after_refusal; }) target_->after_refusal(held);
  }
  size_t atomic_limit(AtomicForm form, fi_datatype datatype, fi_op op) const {
    return target_->atomic_limit(form, datatype, op);
  }

  void bind(struct fid* object, uint64_t flags) { target_->bind(object, flags); }
  Status control(int command, void* argument) {
    if (command == FI_ALIAS) return open(*target_, tx_, rx_, argument);
    return command == FI_ENABLE ? target_->control(command, argument)
                                : control_op_flags(command, argument, &tx_, rx_);
  }
  Status open_ops(const char* name, uint64_t flags, void** table, void* /*context*/) {
    return open_stat_ops<Alias>(name, flags, table);
  }
  fi_weft_counters counters() noexcept { return target_->counters(); }
  ssize_t cancel(void* user) { return fi_cancel(&target_->fid, user); }
  int get_option(int level, int name, void* value, size_t* size) {
    return fi_getopt(&target_->fid, level, name, value, size);
  }
  int set_option(int level, int name, const void* value, size_t size) {
    return fi_setopt(&target_->fid, level, name, value, size);
  }

 private:
  // Forwards a call to the same entry of the endpoint's table.
  template <auto Slot>
  struct Forward {
    template <class Handle, class... Args>
    constexpr operator bridge::Entry<int, Handle*, Args...>() const noexcept {
      return [](Handle* handle, Args... args) {
        fid_ep* target = bridge::object_from<Alias>(handle).target_.get();
        return (target->cm->*Slot)(reinterpret_cast<Handle*>(target), args...);
      };
    }
  };

  static constexpr fi_ops_cm forwarded_cm_ops() noexcept {
    auto ops = unsupported_ops<fi_ops_cm>();
    ops.setname = Forward<&fi_ops_cm::setname>();
    ops.getname = Forward<&fi_ops_cm::getname>();
    ops.getpeer = Forward<&fi_ops_cm::getpeer>();
    ops.connect = Forward<&fi_ops_cm::connect>();
    ops.accept = Forward<&fi_ops_cm::accept>();
    ops.shutdown = Forward<&fi_ops_cm::shutdown>();
    ops.join = Forward<&fi_ops_cm::join>();
    return ops;
  }

  Alias(T& target, const OpFlags& tx, const OpFlags& rx)
      : Object(target.fid.fclass, fid_ops<Alias>, target.fid.context),
        target_(&target),
        tx_(tx),
        rx_(rx) {
    static constinit fi_ops_cm cm_ops = forwarded_cm_ops();
    clear_ops(*this);
    ops = &ep_ops<Alias>;
    cm = &cm_ops;
    msg = &transfer_ops<fi_ops_msg, Alias>;
    if constexpr (requires { &T::send_any; })
      msg = transfer_ops_for<fi_ops_msg, Alias>(target.device_memory());
    if constexpr (T::kTagged)
      tagged = transfer_ops_for<fi_ops_tagged, Alias>(target.device_memory());
    if constexpr (requires { &T::access; }) {
      if (target.rma != rma) rma = &rma_ops<Alias>;
      if (target.atomic != atomic) atomic = &atomic_ops<Alias>;
    }
    if constexpr (requires { &T::start_collective; }) {
      if (target.collective != collective) collective = &collective_ops<Alias>;
    }
  }

  Use<T> target_;
  OpFlags tx_;
  OpFlags rx_;
};

}  // namespace weft
