#pragma once

#include "core/atomics.hpp"
#include "core/rma_ops.hpp"

// Reduces every form of atomic to the call that RMA uses. An endpoint T also provides:
//
//   size_t atomic_limit(AtomicForm, fi_datatype, fi_op);   elements in one call, or 0 if invalid
namespace weft {

// The buffers of an atomic call, counted in elements.
struct AtomicCall {
  AtomicForm form;
  const fi_msg_atomic* message;
  std::span<const fi_ioc> compare;
  std::span<const fi_ioc> result;
  void** compare_descriptors;
  void** result_descriptors;
};

// Checks the call, and turns its counts into bytes. The message must not be null.
Status convert_atomic(const AtomicCall& call, size_t limit, SmallVector<iovec>& operands,
                      Access& access);

template <class T>
struct AtomicForms {
  static constexpr AtomicForm kPlain = AtomicForm::kPlain;
  static constexpr AtomicForm kFetch = AtomicForm::kFetch;
  static constexpr AtomicForm kCompare = AtomicForm::kCompare;

  static Status start(T& self, Held& held, const AtomicCall& call, uint64_t flags,
                      uint64_t forced) {
    if (call.message == nullptr) return Log().refuse(Status::kInvalid, "msg is null");
    const fi_msg_atomic& message = *call.message;
    SmallVector<iovec> operands;
    Access access;
    Status status = check_arguments({}, flags, self.tx_flags().allowed);
    if (status != Status::kOk) return status;
    status = convert_atomic(call, self.atomic_limit(call.form, message.datatype, message.op),
                            operands, access);
    if (status != Status::kOk) return status;
    flags |= forced | FI_ATOMIC | (call.form == kPlain ? FI_WRITE : FI_READ);
    return self.access(
        held, {operands.all(), message.desc, message.addr, message.context, flags, message.data},
        access);
  }

  // This serves the calls that name only one remote buffer.
  struct Target {
    fi_addr_t peer;
    uint64_t address;
    uint64_t key;
    fi_datatype datatype;
    fi_op op;
    void* user;
  };
  static Status start(T& self, Held& held, AtomicCall call, std::span<const fi_ioc> operands,
                      void** descs, const Target& to, bool inject = false) {
    const fi_rma_ioc remote{to.address, SIZE_MAX, to.key};
    const fi_msg_atomic message{operands.data(), descs, operands.size(), to.peer, &remote, 1,
                                to.datatype,     to.op, to.user};
    call.message = &message;
    const OpFlags& flags = self.tx_flags();
    return start(self, held, call, inject ? FI_INJECT : flags.defaults, inject ? 0 : flags.forced);
  }

  static std::array<fi_ioc, 1> one(const void* buffer, size_t count) noexcept {
    return {{{const_cast<void*>(buffer), count}}};
  }

  static Status write(T& self, Held& held, const void* buffer, size_t count, void* desc,
                      fi_addr_t peer, uint64_t address, uint64_t key, fi_datatype datatype,
                      fi_op op, void* user) {
    return start(self, held, {kPlain}, one(buffer, count), &desc,
                 {peer, address, key, datatype, op, user});
  }

  static Status writev(T& self, Held& held, const fi_ioc* iov, void** descs, size_t count,
                       fi_addr_t peer, uint64_t address, uint64_t key, fi_datatype datatype,
                       fi_op op, void* user) {
    return start(self, held, {kPlain}, {iov, count}, descs,
                 {peer, address, key, datatype, op, user});
  }

  static Status writemsg(T& self, Held& held, const fi_msg_atomic* message, uint64_t flags) {
    return start(self, held, {kPlain, message}, flags, self.tx_flags().forced);
  }

  static Status inject(T& self, Held& held, const void* buffer, size_t count, fi_addr_t peer,
                       uint64_t address, uint64_t key, fi_datatype datatype, fi_op op) {
    return start(self, held, {kPlain}, one(buffer, count), nullptr,
                 {peer, address, key, datatype, op}, true);
  }

  static Status fetch(T& self, Held& held, const void* buffer, size_t count, void* desc,
                      void* result, void* result_desc, fi_addr_t peer, uint64_t address,
                      uint64_t key, fi_datatype datatype, fi_op op, void* user) {
    return start(self, held, {kFetch, nullptr, {}, one(result, count), nullptr, &result_desc},
                 one(buffer, count), &desc, {peer, address, key, datatype, op, user});
  }

  static Status fetchv(T& self, Held& held, const fi_ioc* iov, void** descs, size_t count,
                       fi_ioc* results, void** result_descs, size_t result_count, fi_addr_t peer,
                       uint64_t address, uint64_t key, fi_datatype datatype, fi_op op, void* user) {
    return start(self, held, {kFetch, nullptr, {}, {results, result_count}, nullptr, result_descs},
                 {iov, count}, descs, {peer, address, key, datatype, op, user});
  }

  static Status fetchmsg(T& self, Held& held, const fi_msg_atomic* message, fi_ioc* results,
                         void** result_descs, size_t result_count, uint64_t flags) {
    return start(self, held, {kFetch, message, {}, {results, result_count}, nullptr, result_descs},
                 flags, self.tx_flags().forced);
  }

  static Status compare(T& self, Held& held, const void* buffer, size_t count, void* desc,
                        const void* with, void* with_desc, void* result, void* result_desc,
                        fi_addr_t peer, uint64_t address, uint64_t key, fi_datatype datatype,
                        fi_op op, void* user) {
    return start(
        self, held,
        {kCompare, nullptr, one(with, count), one(result, count), &with_desc, &result_desc},
        one(buffer, count), &desc, {peer, address, key, datatype, op, user});
  }

  static Status comparev(T& self, Held& held, const fi_ioc* iov, void** descs, size_t count,
                         const fi_ioc* with, void** with_descs, size_t with_count, fi_ioc* results,
                         void** result_descs, size_t result_count, fi_addr_t peer, uint64_t address,
                         uint64_t key, fi_datatype datatype, fi_op op, void* user) {
    return start(
        self, held,
        {kCompare, nullptr, {with, with_count}, {results, result_count}, with_descs, result_descs},
        {iov, count}, descs, {peer, address, key, datatype, op, user});
  }

  static Status comparemsg(T& self, Held& held, const fi_msg_atomic* message, const fi_ioc* with,
                           void** with_descs, size_t with_count, fi_ioc* results,
                           void** result_descs, size_t result_count, uint64_t flags) {
    return start(
        self, held,
        {kCompare, message, {with, with_count}, {results, result_count}, with_descs, result_descs},
        flags, self.tx_flags().forced);
  }

  template <AtomicForm Form>
  static Status valid(T& self, fi_datatype datatype, fi_op op, size_t* count) {
    const size_t limit = self.atomic_limit(Form, datatype, op);
    if (limit == 0) return Status::kNotSupported;
    if (count != nullptr) *count = limit;
    return Status::kOk;
  }
};

template <class T, class Forms = AtomicForms<T>>
inline constinit fi_ops_atomic atomic_ops{
    .size = sizeof(fi_ops_atomic),
    .write = op<&Forms::write>,
    .writev = op<&Forms::writev>,
    .writemsg = op<&Forms::writemsg>,
    .inject = op<&Forms::inject>,
    .readwrite = op<&Forms::fetch>,
    .readwritev = op<&Forms::fetchv>,
    .readwritemsg = op<&Forms::fetchmsg>,
    .compwrite = op<&Forms::compare>,
    .compwritev = op<&Forms::comparev>,
    .compwritemsg = op<&Forms::comparemsg>,
    .writevalid = op<&Forms::template valid<AtomicForm::kPlain>>,
    .readwritevalid = op<&Forms::template valid<AtomicForm::kFetch>>,
    .compwritevalid = op<&Forms::template valid<AtomicForm::kCompare>>,
};

}  // namespace weft
