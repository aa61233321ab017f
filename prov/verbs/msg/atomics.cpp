// The device's own atomics, on one 64-bit integer.

#include "prov/verbs/msg/endpoint.hpp"
#include "prov/verbs/offers.hpp"

namespace weft::verbs::msg {
namespace {

uint64_t first_word(Iovs iovs) noexcept {
  uint64_t word = 0;
  gather(reinterpret_cast<std::byte*>(&word), slice(iovs, 0, sizeof word).all());
  return word;
}

}  // namespace

size_t Endpoint::atomic_limit(AtomicForm form, fi_datatype datatype, fi_op op) const {
  return domain().has_device_atomics() ? device_atomic_limit(form, datatype, op) : 0;
}

// The device always returns the old value, so each place in the send queue has a word for it.
void Endpoint::open_results(size_t depth) {
  if ((info_->caps & FI_ATOMIC) == 0 || !domain().has_device_atomics()) return;
  results_.assign(depth, 0);
  results_region_ = domain().rails()[0].register_memory(results_.data(), depth * sizeof(uint64_t),
                                                        IBV_ACCESS_LOCAL_WRITE);
}

// A read adds zero.
Status Endpoint::start_atomic(Held& held, const Transfer& transfer, const Access& access) {
  if (access.size == 0 || (transfer.flags & FI_REMOTE_CQ_DATA) != 0) {
    return Log().refuse(Status::kInvalid, "an atomic on MSG has one element, and no CQ data");
  }
  const Segment& target = access.remote.items[0];
  if (target.address % sizeof(uint64_t) != 0)
    return Log().refuse(Status::kInvalid, "the target is not aligned to 8 bytes");
  if (const Status status = make_room(held, 1); status != Status::kOk) return status;

  uint64_t& result = results_[sends_.posted() % results_.size()];
  ibv_sge sge{reinterpret_cast<uintptr_t>(&result), sizeof result, results_region_->lkey};
  const bool swaps = access.op == FI_CSWAP;
  ibv_send_wr request{.sg_list = &sge,
                      .num_sge = 1,
                      .opcode = swaps ? IBV_WR_ATOMIC_CMP_AND_SWP : IBV_WR_ATOMIC_FETCH_AND_ADD};
  const uint64_t operand = first_word(transfer.iovs);
  request.wr.atomic = {target.address, swaps ? first_word(access.compare.all()) : operand, operand,
                       static_cast<uint32_t>(target.key)};
  Context& context = held.alloc_context(transfer, access);
  context.access->staged = reinterpret_cast<std::byte*>(&result);
  count_message(counters_.atomics, sizeof result);
  return launch(held, context, request, IBV_SEND_SIGNALED, false);
}

}  // namespace weft::verbs::msg
