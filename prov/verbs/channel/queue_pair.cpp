#include "prov/verbs/channel/queue_pair.hpp"

#include "prov/verbs/channel/rdma.hpp"
#include "prov/verbs/hmem/device_region.hpp"

namespace weft::verbs::channel {

void QueuePair::prepare(Rail& rail, ibv_qp* qp, Scratch* scratch, const Hello& theirs) noexcept {
  const size_t eager_size = std::min(rail.eager_size(), theirs.eager_size);
  sends_.attach(rail, qp, scratch, eager_size);
  number_ = qp->qp_num;
  limits_ = {.device = rail.device().name.c_str(),
             .eager_size = eager_size,
             .inject_bound = sends_.inline_bound(),
             .send_credits = theirs.credits,
             .receive_credits = rail.credits(),
             .batch_length = Chain::kLength,
             .completes_on_arrival = !rail.device().iwarp,
             .hides_faults = rail.device().iwarp,
             .peer_serves_rma = theirs.has(Hello::kServesRma),
             .asks_for_keys = peer_keys != nullptr,
             .weight = rail.sizes().connection_weight,
             .speed = std::max<uint16_t>(std::min(rail.device().gigabits(), theirs.gigabits), 1)};
}

// A stripe costs a few round trips, so it has to save this link 20 microseconds.
void QueuePair::allow_stripes() noexcept {
  constexpr size_t kBytesForEachGigabit = 2500;
  limits_.least_stripe = static_cast<uint32_t>(
      std::max({size_t{64} << 10, 2 * limits_.eager_size, limits_.speed * kBytesForEachGigabit}));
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
  const Status status = exposures_.expose(send, exposure);
  if (status == Status::kOk && exposure.readable) rail().count_bytes(send.capacity, false);
  return status;
}

bool QueuePair::pin(Context& operation) noexcept {
  int rights = 0;
  operation.verdict = Status::kOk;
  if ((operation.flags & FI_RECV) != 0) rights = exposures_.cached_rights();
  if ((operation.flags & FI_READ) != 0) rights = sends_.rail().device().read_target_access();
  return pin_buffers(operation, sends_.rail(), limits_.eager_size, rights);
}

Status QueuePair::read(Context& operation) noexcept {
  return transfer(operation, IBV_WR_RDMA_READ, true);
}

Status QueuePair::write(Context& operation, bool last) noexcept {
  return transfer(operation, IBV_WR_RDMA_WRITE, last);
}

unsigned QueuePair::distance_to(hmem::Region& region) {
  return static_cast<DeviceRegion&>(region).distance_to(rail().protection());
}

bool QueuePair::knows_keys(const Access& rma) noexcept {
  Access copy = rma;
  return !peer_keys || peer_keys->translate(copy, true) == Status::kOk;
}

Status QueuePair::await_keys(const Access& rma) noexcept {
  Access copy = rma;
  return translate(copy);
}

// While it waits for a key, a request for no bytes finds out whether the peer is still there.
Status QueuePair::translate(Access& rma) noexcept {
  const Status known = peer_keys->translate(rma, false);
  const bool has_probed = std::exchange(waits_for_key_, known == Status::kAgain);
  owes_probe_ = owes_probe_ || (waits_for_key_ && !has_probed);
  return known;
}

Status QueuePair::transfer(Context& operation, ibv_wr_opcode opcode, bool takes) noexcept {
  if (!peer_keys || (operation.flags & FI_RECV) != 0)
    return take_if_posted(post_rdma(sends_, operation, *operation.access, opcode),
                          takes ? &operation : nullptr);
  Access remote = *operation.access;
  const Status known = translate(remote);
  if (known == Status::kOk)
    return take_if_posted(post_rdma(sends_, operation, remote, opcode),
                          takes ? &operation : nullptr);
  return known != Status::kAgain ? refuse(operation, known, takes) : known;
}

// It keeps its place among the completions. Its verdict tells it from one that a break has failed.
Status QueuePair::refuse(Context& rma, Status status, bool takes) noexcept {
  rma.status = rma.verdict = status;
  return takes ? confirm(rma) : Status::kOk;
}

// The probe must not be taken for the work of the operation that waits.
Status QueuePair::end_batch() noexcept {
  const Status probe = std::exchange(owes_probe_, false) ? sends_.keep_alive(true) : Status::kOk;
  const Status status = sends_.queue().close_chain();
  return status != Status::kOk || probe == Status::kAgain ? status : probe;
}

Status QueuePair::keep_alive(bool awaits) noexcept {
  const Status status = sends_.keep_alive(awaits);
  if (status == Status::kTimedOut) suspect_cut();
  return status;
}

// A read, even of no bytes, completes only after the peer's device has carried out all before it.
Status QueuePair::confirm(Context& operation) noexcept {
  std::byte* nowhere = nullptr;
  return take_if_posted(sends_.read_copy({}, nowhere), &operation);
}

rdm::Outcome QueuePair::outcome() const noexcept {
  rdm::Outcome outcome{sends_.queue().confirmed()};
  if (const SendQueue::Fault& fault = sends_.queue().fault(); fault.exists()) {
    outcome.faulty = fault.request;
    outcome.fault = fault.status;
  }
  return outcome;
}

Status QueuePair::take_if_posted(Status status, Context* operation) noexcept {
  if (status == Status::kOk && operation != nullptr) sends_.queue().await(*operation);
  return status;
}

void QueuePair::complete(Context& operation) noexcept {
  const bool was_refused =
      (operation.flags & (FI_READ | FI_WRITE)) != 0 && operation.verdict != Status::kOk;
  if (operation.status != Status::kOk && !was_refused) operation.status = Status::kCanceled;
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
