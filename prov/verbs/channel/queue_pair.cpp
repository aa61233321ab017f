#include "prov/verbs/channel/queue_pair.hpp"

#include "prov/verbs/channel/rdma.hpp"

namespace weft::verbs::channel {

void QueuePair::prepare(Rail& rail, ibv_qp* qp, Scratch* scratch, const Hello& theirs) noexcept {
  const size_t eager_size = std::min(rail.eager_size(), theirs.eager_size);
  sends_.attach(rail, qp, scratch, eager_size);
  number_ = qp->qp_num;
  limits_ = {.device = rail.device().name,
             .eager_size = eager_size,
             .inject_bound = sends_.inline_bound(),
             .send_credits = theirs.credits,
             .receive_credits = rail.credits(),
             .batch_length = Chain::kLength,
             .completes_on_arrival = !rail.device().iwarp,
             .hides_faults = rail.device().iwarp,
             .peer_serves_rma = theirs.serves_rma != 0,
             .weight = rail.sizes().connection_weight};
}

bool QueuePair::inject(const void* payload, size_t size, uint64_t first_word, uint64_t tag,
                       uint64_t data) noexcept {
  if (is_breaking()) return false;
  if (!sends_.can_inject_short(size)) [[unlikely]] {
    return inject_any(payload, size, first_word, tag, data);
  }
  if (sends_.inject_short(payload, size, first_word, tag, data)) [[likely]] {
    return true;
  }
  return undo_inject();
}

[[gnu::noinline]] bool QueuePair::undo_inject() noexcept {
  sends_.undo_inject();
  return false;
}

// This and undo_inject() are apart, so that inject() need move none of its arguments.
[[gnu::noinline]] bool QueuePair::inject_any(const void* payload, size_t size, uint64_t first_word,
                                             uint64_t tag, uint64_t data) noexcept {
  return sends_.inject(payload, size, first_word, tag, data);
}

Status QueuePair::send(const rdm::Packet& packet) noexcept {
  std::optional<uint32_t> invalidate;
  if (packet.revokes && exposures_.window_support() == WindowSupport::kRemote)
    invalidate = static_cast<uint32_t>(*packet.revokes);
  return take_if_posted(sends_.send(packet, invalidate), packet.completes);
}

Status QueuePair::expose(Context& send, rdm::Exposure& exposure) noexcept {
  return exposures_.expose(send, exposure);
}

bool QueuePair::pin(Context& operation) noexcept {
  int rights = 0;
  if ((operation.flags & FI_RECV) != 0) rights = exposures_.cached_rights();
  if ((operation.flags & FI_READ) != 0) rights = sends_.rail().device().read_target_access();
  return pin_buffers(operation, sends_.rail(), limits_.eager_size, rights);
}

Status QueuePair::read(Context& operation) noexcept {
  return take_if_posted(post_rdma(sends_, operation, IBV_WR_RDMA_READ), &operation);
}

Status QueuePair::write(Context& operation, bool last) noexcept {
  return take_if_posted(post_rdma(sends_, operation, IBV_WR_RDMA_WRITE),
                        last ? &operation : nullptr);
}

// A read, even of no bytes, completes only after the peer's device has carried out all before it.
Status QueuePair::confirm(Context& operation) noexcept {
  std::byte* nowhere = nullptr;
  return take_if_posted(sends_.read_copy({}, nowhere), &operation);
}

rdm::Outcome QueuePair::outcome() const noexcept {
  rdm::Outcome outcome{sends_.queue().confirmed()};
  if (const auto fault = sends_.queue().fault()) std::tie(outcome.faulty, outcome.fault) = *fault;
  return outcome;
}

Status QueuePair::take_if_posted(Status status, Context* operation) noexcept {
  if (status == Status::kOk && operation != nullptr) sends_.queue().await(*operation);
  return status;
}

void QueuePair::complete(Context& operation) noexcept {
  if (operation.status != Status::kOk) operation.status = Status::kCanceled;
  operation.unstage();
  exposures_.on_completed(operation);
  completed_.push_back(operation);
}

bool QueuePair::retire(const ibv_wc& completion) noexcept {
  sends_.retire(completion, [this](Context& operation) { complete(operation); });
  return !completed_.empty();
}

bool QueuePair::abandon() noexcept {
  sends_.abandon([this](Context& operation) { complete(operation); });
  return !completed_.empty();
}

}  // namespace weft::verbs::channel
