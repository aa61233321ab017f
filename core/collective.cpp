#include "core/collective.hpp"

#include "core/atomics.hpp"
#include "core/object.hpp"

namespace weft {
namespace {

// Returns zero for a barrier.
size_t checked_element_size(uint32_t api_version, fi_collective_op kind, fi_datatype datatype,
                            fi_op op) {
  if (static_cast<unsigned>(kind) > FI_GATHER)
    Log().fail(Status::kNotSupported, "unknown collective %d", static_cast<int>(kind));
  if (kind == FI_BARRIER) return 0;
  if (size_of(datatype) == 0 || !is_known_atomic(api_version, datatype, FI_SUM))
    Log().fail(Status::kNotSupported, "datatype %d is void or unknown", static_cast<int>(datatype));
  const bool reduces = kind == FI_ALLREDUCE || kind == FI_REDUCE_SCATTER || kind == FI_REDUCE;
  if (reduces && (op > FI_BXOR || !is_valid_atomic(AtomicForm::kPlain, datatype, op))) {
    Log().fail(Status::kNotSupported, "operation %d is no reduction of datatype %d",
               static_cast<int>(op), static_cast<int>(datatype));
  }
  return size_of(datatype);
}

}  // namespace

void check_collective(uint32_t api_version, const CollectiveCall& call, bool is_root) {
  // Older releases of fi_collective(3) have a broadcast name its direction.
  allow_flags(call.flags, FI_COMPLETION | FI_INJECT_COMPLETE | FI_MORE | FI_SEND | FI_RECV);
  const size_t element = checked_element_size(api_version, call.kind, call.datatype, call.op);
  if (element == 0 || call.count == 0) return;
  if (call.count > kMaxCollectiveSize / element) {
    Log().fail(Status::kMessageSize, "a count of %zu exceeds the limit of %zu", call.count,
               kMaxCollectiveSize / element);
  }
  if (call.buffer == nullptr && (is_root || call.kind != FI_SCATTER))
    Log().fail(Status::kInvalid, "buf is null");
  if (call.result == nullptr && (is_root || (call.kind != FI_REDUCE && call.kind != FI_GATHER)))
    Log().fail(Status::kInvalid, "result is null");
}

void describe_collective(uint32_t api_version, fi_collective_op kind, fi_collective_attr& attr,
                         uint64_t flags) {
  allow_flags(flags, 0);
  if (attr.mode != 0) Log().fail(Status::kInvalid, "attr->mode is reserved, and must be 0");
  const size_t element = checked_element_size(api_version, kind, attr.datatype, attr.op);
  attr.datatype_attr = {element != 0 ? kMaxCollectiveSize / element : 0, element};
  attr.max_members = kMostMembers;
}

}  // namespace weft
