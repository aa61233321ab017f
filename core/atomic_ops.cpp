#include "core/atomic_ops.hpp"

namespace weft {
namespace {

size_t saturated_product(size_t count, size_t size) noexcept {
  size_t bytes = 0;
  return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

bool to_bytes(std::span<const fi_ioc> list, size_t element, SmallVector<iovec>& into) noexcept {
  if (list.size() > kIovLimit || (!list.empty() && list.data() == nullptr)) return false;
  for (const fi_ioc& part : list) into.push({part.addr, saturated_product(part.count, element)});
  return true;
}

}  // namespace

// FI_ATOMIC_READ has no operands, so its result says how long it is.
Status convert_atomic(const AtomicCall& call, size_t limit, SmallVector<iovec>& operands,
                      Access& access) {
  const fi_msg_atomic& message = *call.message;
  if (limit == 0) {
    return Log().refuse(Status::kNotSupported, "this call cannot do atomic %d on datatype %d",
                        static_cast<int>(message.op), static_cast<int>(message.datatype));
  }
  const size_t element = size_of(message.datatype);
  const bool reads = message.op == FI_ATOMIC_READ;
  if (!to_bytes({message.msg_iov, reads ? 0 : message.iov_count}, element, operands) ||
      !to_bytes(call.compare, element, access.compare) ||
      !to_bytes(call.result, element, access.result)) {
    return Log().refuse(Status::kInvalid,
                        "a list of buffers is null, or exceeds the iov_limit of %zu", kIovLimit);
  }
  const Status status = check_remote_list(message.rma_iov, message.rma_iov_count);
  if (status != Status::kOk) return status;
  access.compare_descriptors = call.compare_descriptors;
  access.result_descriptors = call.result_descriptors;
  access.datatype = message.datatype;
  access.op = message.op;
  size_t lacking = access.size = total_size((reads ? access.result : operands).all());
  if (access.size > limit * element) {
    return Log().refuse(Status::kMessageSize, "this atomic takes up to %zu elements", limit);
  }
  for (const fi_rma_ioc& part : std::span(message.rma_iov, message.rma_iov_count)) {
    access.add_remote({part.addr, saturated_product(part.count, element), part.key}, lacking);
  }
  if (lacking != 0 ||
      (call.form != AtomicForm::kPlain && total_size(access.result.all()) < access.size) ||
      (call.form == AtomicForm::kCompare && total_size(access.compare.all()) < access.size)) {
    return Log().refuse(Status::kInvalid, "the target, compare or result has too few elements");
  }
  return Status::kOk;
}

}  // namespace weft
