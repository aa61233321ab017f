#include "prov/verbs/msg/atomics.hpp"

#include "core/log.hpp"

namespace weft::verbs::msg {
namespace {

// Returns zero if there are no buffers.
uint64_t first_word(Iovs iovs) noexcept {
  uint64_t word = 0;
  gather(reinterpret_cast<std::byte*>(&word), slice(iovs, 0, sizeof word).all());
  return word;
}

}  // namespace

// An atomic that is read back keeps its result for one request longer than its place in the queue.
DeviceAtomics::DeviceAtomics(const ProtectionDomain& rail, size_t send_depth)
    : results_(send_depth + 1),
      region_(rail.register_memory(results_.data(), results_.size() * sizeof(uint64_t),
                                   IBV_ACCESS_LOCAL_WRITE)) {}

Status DeviceAtomics::check(const Transfer& transfer, const Access& access) {
  if (access.size == 0 || (transfer.flags & FI_REMOTE_CQ_DATA) != 0) {
    return Log().refuse(Status::kInvalid, "an atomic on MSG has one element, and no CQ data");
  }
  if (access.remote.items[0].address % sizeof(uint64_t) != 0) {
    return Log().refuse(Status::kInvalid, "the target is not aligned to 8 bytes");
  }
  return Status::kOk;
}

ibv_sge DeviceAtomics::result_slot(uint64_t request_number) noexcept {
  uint64_t& slot = results_[request_number % results_.size()];
  return {reinterpret_cast<uintptr_t>(&slot), sizeof slot, region_->lkey};
}

// FI_ATOMIC_READ has no operand, so it becomes a fetch-and-add of zero.
ibv_send_wr DeviceAtomics::make_request(const Transfer& transfer, const Access& access,
                                        ibv_sge& result) noexcept {
  const bool swaps = access.op == FI_CSWAP;
  ibv_send_wr request{.sg_list = &result,
                      .num_sge = 1,
                      .opcode = swaps ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD};
  const Segment& target = access.remote.items[0];
  const uint64_t operand = first_word(transfer.iovs);
  request.wr.atomic = {target.address, swaps ? first_word(access.compare.all()) : operand, operand,
                       static_cast<uint32_t>(target.key)};
  return request;
}

}  // namespace weft::verbs::msg
