#include "prov/verbs/channel/sizes.hpp"

#include <bit>

#include "prov/rdm/wire.hpp"
#include "util/cache_line.hpp"

namespace weft::verbs::channel {
namespace {

bool shares_receives(const Device& device) noexcept {
  return !device.iwarp && device.limits.max_srq != 0;
}

// Half of a CQ is left for sends. Broadcom's driver refuses the size that it reports.
uint32_t most_shared_buffers(const Device& device) noexcept {
  if (!shares_receives(device)) return 0;
  return std::min(device.limits.max_srq_wr - 1, device.limits.max_cqe / 2);
}

uint32_t most_requests(const Device& device) noexcept {
  return std::min(device.limits.max_qp_wr, device.limits.max_cqe / 2);
}

uint32_t most_credits(const Device& device) noexcept {
  if (shares_receives(device)) return UINT16_MAX;
  return most_requests(device) - std::min(most_requests(device), rdm::kMostFreePackets);
}

}  // namespace

bool Sizes::fit(const Device& device) noexcept {
  return most_credits(device) >= rdm::kLeastCredits &&
         device.max_message >= sizeof(rdm::Header) + rdm::kLeastEagerSize;
}

Sizes::Sizes(const Device& device, const Settings& settings) noexcept
    : eager_size(std::min(settings.eager_size, device.max_message - uint32_t{sizeof(rdm::Header)})),
      credits(std::min(settings.credits, most_credits(device))),
      send_depth(std::min(256U, most_requests(device))),
      shared_buffers(std::min(settings.receive_buffers, most_shared_buffers(device))) {
  if (const std::optional<size_t> limit = device.lock_limit())
    fit_within(*limit, settings.connections);
  if (shared_buffers != 0)
    credits = std::clamp(static_cast<uint32_t>(shared_buffers / 2), rdm::kLeastCredits, credits);
  cq_entries = std::min<size_t>(std::max(cq_entries, 2 * shared_buffers), device.limits.max_cqe);
}

size_t Sizes::stride() const noexcept { return whole_lines(sizeof(rdm::Header) + eager_size); }

// No one peer may fill more than half of the shared ones.
bool Sizes::halve_buffers() noexcept {
  if (send_buffers == kLeastSendBuffers && shared_buffers <= kLeastReceiveBuffers) return false;
  send_buffers = std::max(send_buffers / 2, kLeastSendBuffers);
  if (shared_buffers <= kLeastReceiveBuffers) return true;
  shared_buffers = std::max(shared_buffers / 2, kLeastReceiveBuffers);
  credits = std::clamp(static_cast<uint32_t>(shared_buffers / 2), rdm::kLeastCredits, credits);
  return true;
}

// The send queues of 64 peers get a quarter of the limit, the rail's buffers another, and the
// peers' own buffers a third. Idle connections close when all take two thirds. Queues are counted
// as mlx5 counts them.
void Sizes::fit_within(size_t limit, size_t connections) noexcept {
  constexpr size_t kPeers = 64;
  constexpr size_t kRequestBytes = 512;
  constexpr size_t kCompletionBytes = 64;
  constexpr size_t kLeastDepth = 32;
  constexpr size_t kLeastCqEntries = 4096;
  constexpr uint32_t kLeastEagerSize = 1024;
  const Sizes wanted = *this;
  const auto own_buffer_bytes = [this] {
    return shared_buffers != 0 ? 0 : (credits + rdm::kMostFreePackets) * stride();
  };
  while (kPeers * own_buffer_bytes() > limit / 3 && credits > rdm::kLeastCredits)
    credits = std::max(credits / 2, rdm::kLeastCredits);
  while (kPeers * own_buffer_bytes() > limit / 3 && eager_size > kLeastEagerSize)
    eager_size = std::max(eager_size / 2, kLeastEagerSize);
  while (buffer_bytes() > limit / 4 && halve_buffers()) {
  }
  const size_t depth = std::max(std::bit_floor(limit / 4 / kPeers / kRequestBytes), kLeastDepth);
  send_depth = static_cast<uint32_t>(std::min<size_t>(send_depth, depth));
  cq_entries = std::min(
      cq_entries, std::max(std::bit_floor(limit / 32 / kCompletionBytes), kLeastCqEntries) - 1);
  const size_t room = limit / 3 * 2 / (send_depth * kRequestBytes + own_buffer_bytes()) + 1;
  connection_weight = static_cast<uint32_t>((connections + room - 1) / room);
  is_cramped = send_depth < wanted.send_depth || credits < wanted.credits ||
               buffer_bytes() < wanted.buffer_bytes();
}

}  // namespace weft::verbs::channel
