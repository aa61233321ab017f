#include "softverbs/quirks.hpp"

#include <bit>
#include <chrono>

#include "softverbs/profile.hpp"
#include "softverbs/sges.hpp"
#include "util/fd.hpp"

namespace weft::softverbs {
namespace {

void spin_for(std::chrono::nanoseconds time) noexcept {
  const auto end = std::chrono::steady_clock::now() + time;
  while (std::chrono::steady_clock::now() < end) {
  }
}

constexpr size_t round_up(size_t size, size_t unit) noexcept {
  return (size + unit - 1) / unit * unit;
}

size_t receive_bytes(size_t count, size_t sges) noexcept {
  return std::bit_ceil(count) * std::bit_ceil(16 * std::max<size_t>(sges, 1));
}

}  // namespace

int QuirkyPost::translate(const ibv_send_wr& given) noexcept {
  const Profile& device = profile();
  const bool is_read = given.opcode == IBV_WR_RDMA_READ;
  const bool is_rdma = is_read || given.opcode == IBV_WR_RDMA_WRITE;
  if (static_cast<uint32_t>(given.num_sge) > (is_read ? device.max_read_sges : kMaxSges))
    return EINVAL;
  if (is_read && device.iwarp && (given.send_flags & IBV_SEND_FENCE) != 0) return EINVAL;
  if (given.opcode == IBV_WR_BIND_MW && given.bind_mw.bind_info.length > device.largest_window)
    return EOPNOTSUPP;
  request_ = given;
  request_.next = nullptr;
  if (given.num_sge != 0) {
    earlier_element_ = *given.sg_list;
  } else if (device.reads_absent_element && is_rdma && given.sg_list != nullptr) {
    request_.num_sge = 1;
  } else if (device.repeats_length && given.opcode <= IBV_WR_RDMA_READ &&
             earlier_element_.length != 0) {
    element_ = {.length = earlier_element_.length};
    request_.sg_list = &element_;
    request_.num_sge = 1;
    request_.send_flags &= ~IBV_SEND_INLINE;
  }
  fatal_ = is_rdma && total_length(sges_of(request_)) == 0 &&
           (is_read ? device.iwarp : device.checks_empty_write && given.wr.rdma.rkey == 0);
  if (given.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD && device.adds_swap_operand)
    request_.wr.atomic.compare_add = given.wr.atomic.swap;
  if ((request_.send_flags & IBV_SEND_INLINE) != 0) garble_inline_data();
  return 0;
}

void QuirkyPost::garble_inline_data() noexcept {
  constexpr size_t kSlot = 16;
  const Sges sges = sges_of(request_);
  const uint64_t length = total_length(sges);
  if (profile().inlines_first_element) request_.num_sge = std::min(request_.num_sge, 1);
  if (!profile().garbles_inline_data || length == 0 || length > profile().max_inline) return;
  for (size_t i = 0; i < sges.size(); ++i)
    copy_bytes(&data_[kSlot * i], memory_of(kInline, sges[i]), sges[i].length);
  // It is pushed to the NIC with each slot 2 bytes after the last, and not 16.
  for (size_t slot = 1; slot * kSlot < length; ++slot)
    std::memmove(&data_[2 * slot], &data_[kSlot * slot], kSlot);
  element_ = {reinterpret_cast<uintptr_t>(data_.data()), static_cast<uint32_t>(length), 0};
  request_.sg_list = &element_;
  request_.num_sge = 1;
}

void apply_quirks(ibv_wc& completion) noexcept {
  constexpr uint32_t kVlan = 7;
  if (profile().hides_write_immediate) completion.opcode = IBV_WC_RECV;
  if (profile().vlan_in_length && (completion.wc_flags & IBV_WC_GRH) != 0)
    completion.byte_len |= kVlan << 16;
}

// The figures are of the order that NICs show. None was measured.
void pay_for_registering(size_t size) noexcept {
  using namespace std::chrono_literals;
  if (profile().prices_registration) spin_for(30us + size / 4096 * 250ns);
}

void pay_for_deregistering() noexcept {
  if (profile().prices_registration) spin_for(std::chrono::microseconds(20));
}

size_t queue_bytes(const ibv_qp_init_attr& init) {
  constexpr size_t kBlock = 64;
  if (!profile().queues_of_blocks) return 0;
  const ibv_qp_cap& cap = init.cap;
  const size_t header = init.qp_type == IBV_QPT_RC ? 192 : 64;
  const size_t inline_room = cap.max_inline_data != 0 ? round_up(cap.max_inline_data + 4, 16) : 0;
  const size_t request =
      round_up(header + std::max(size_t{16} * cap.max_send_sge, inline_room), kBlock);
  const size_t sends = std::bit_ceil(cap.max_send_wr * request);
  if (sends > kBlock * profile().max_work_requests) throw_errno(EINVAL, "send queue size");
  return sends + (init.srq != nullptr ? 0 : receive_bytes(cap.max_recv_wr, cap.max_recv_sge));
}

size_t queue_bytes(const ibv_srq_attr& attr) noexcept {
  return profile().queues_of_blocks ? receive_bytes(size_t{2} * attr.max_wr + 1, attr.max_sge + 1)
                                    : 0;
}

size_t cq_bytes(size_t entries) noexcept {
  return profile().queues_of_blocks ? 64 * std::bit_ceil(entries + 1) : 0;
}

}  // namespace weft::softverbs
