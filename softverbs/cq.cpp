#include "softverbs/cq.hpp"

#include <algorithm>
#include <bit>

#include "softverbs/async_events.hpp"
#include "softverbs/profile.hpp"
#include "softverbs/qp.hpp"
#include "util/per_process.hpp"

namespace weft::softverbs {
namespace {

// A receiver that stays silent for this many polls is cooled, and after as many more is dropped
// from the hot set.
constexpr uint32_t kPollsPerSweep = 1U << 14;

size_t checked_size(int entries) {
  if (entries < 1 || static_cast<uint32_t>(entries) > profile().max_cq_entries) {
    throw_errno(EINVAL, "CQ size");
  }
  return entries;
}

template <class Fn>
void for_each_bit(uint64_t bits, Fn visit) {
  for (; bits != 0; bits &= bits - 1) visit(static_cast<size_t>(std::countr_zero(bits)));
}

}  // namespace

Cq::Cq(ibv_context* of, int entries, void* user_context, CompChannel* events)
    : Extensible({.context = of, .channel = events, .cq_context = user_context, .cqe = entries}),
      device_(per_process<Device>()),
      channel_use_(events),
      locked_(nullptr, cq_bytes(entries)),
      entries_(checked_size(entries)) {
  count_call(Call::kCreateCq);
  const std::lock_guard guard(device_->mutex());
  doorbell_index_ = device_->add_cq(*this);
  doorbell_ = &device_->node().doorbells[doorbell_index_];
  doorbell_->armed = 0;
}

Cq::~Cq() {
  const std::lock_guard guard(device_->mutex());
  device_->remove_cq(doorbell_index_);
}

int Cq::poll(int count, ibv_wc* completions) noexcept {
  const std::lock_guard guard(lock_);
  if (static_cast<int>(entries_.size()) < count) advance(Caller::kPoller);
  if (++polls_ % kPollsPerSweep == 0) cool_idle();
  if (overrun_) return -EOVERFLOW;
  int taken = 0;
  for (; taken < count && !entries_.empty(); ++taken, entries_.pop()) {
    const Entry& entry = entries_.front();
    completions[taken] = entry.completion;
    if (entry.sender != nullptr) entry.sender->free_slots(entry.send_slots);
  }
  if (has_quirks_) [[unlikely]] {
    for (ibv_wc& completion : std::span(completions, taken)) {
      if (completion.status == IBV_WC_SUCCESS && (completion.opcode & IBV_WC_RECV) != 0)
        apply_quirks(completion);
    }
  }
  return taken;
}

void Cq::advance(Caller caller) noexcept {
  for (size_t i = 0; i < hot_count_; ++i) {
    if (hot_[i]->has_mail()) hot_[i]->advance();
  }
  if (doorbell_->summary != 0) answer_doorbell(caller);
  for (Sender& sender : busy_) advance_sender(sender, caller);
}

void Cq::answer_doorbell(Caller caller) noexcept {
  for_each_bit(doorbell_->summary.exchange(0), [&](size_t word) {
    for_each_bit(doorbell_->words[word].exchange(0), [&](size_t bit) {
      for (size_t i = word * 64 + bit; i < members_.size(); i += Doorbell::kBits) {
        if (members_[i] != nullptr) visit(*members_[i], caller);
      }
    });
  });
}

void Cq::visit(Qp& qp, Caller caller) noexcept {
  if (qp.recv_cq == this) {
    Receiver& receiver = qp.receiver();
    if (!receiver.hot() && !armed_) heat(receiver);
    receiver.advance();
    // What is left (a long backlog, or no posted receive) would not ring again by itself.
    if (!receiver.hot() && receiver.has_mail()) schedule(qp.receive_member());
  }
  if (qp.send_cq != this) return;
  advance_sender(qp.sender(), caller);
}

void Cq::advance_sender(Sender& sender, Caller caller) noexcept {
  sender.advance(armed_ ? Caller::kAgent : caller);
  if (sender.busy()) {
    add_busy(sender);
  } else if (sender.linked()) {
    busy_.remove(sender);
  }
}

void Cq::retire_finished_sends(const Sender& except) noexcept {
  for (Sender& sender : busy_) {
    if (&sender != &except) sender.retire_finished();
  }
}

// A NIC finishes posted work unattended, so the agent stands by for what has not even started,
// and for anything that a sleeper is waiting for.
void Cq::add_busy(Sender& sender) noexcept {
  if (!sender.linked()) busy_.push_back(sender);
  if (sender.has_deferred() || armed_) request_tick();
}

void Cq::schedule(uint32_t member) noexcept {
  doorbell_->ring(member);
  if (doorbell_->armed != 0) request_tick();
}

void Cq::request_tick() noexcept {
  if (tick_requested_.load(std::memory_order_relaxed)) return;
  tick_requested_ = true;
  device_->agent().request_tick();
}

void Cq::tick() noexcept {
  if (!tick_requested_.exchange(false)) return;
  const std::lock_guard guard(lock_);
  advance(Caller::kAgent);
  if (late_looks_ != 0 && --late_looks_ != 0) request_tick();
}

// One that is still in the set may have had its mail taken already.
void Cq::heat(Receiver& receiver) noexcept {
  if (std::count(hot_.begin(), hot_.begin() + hot_count_, &receiver) == 0) {
    if (hot_count_ == kHotSet || !receiver.has_mail()) return;
    hot_[hot_count_++] = &receiver;
  }
  receiver.set_hot(true);
}

// The peer publishes without a fence, so a slot for which it rang no doorbell may show only in a
// moment. The ring is still looked at until then: by polls, or for a sleeper by two ticks, of which
// the second is milliseconds away.
void Cq::cool(Receiver& receiver) noexcept {
  if (receiver.hot()) receiver.set_hot(false);
  if (armed_ && receiver.take_recent_heat()) {
    late_looks_ = 2;
    request_tick();
  }
}

void Cq::cool_idle() noexcept {
  for (size_t i = hot_count_; i-- > 0;) {
    Receiver& receiver = *hot_[i];
    if (!receiver.idle_since_last_asked()) continue;
    if (receiver.hot()) {
      cool(receiver);
    } else if (!receiver.has_mail()) {
      hot_[i] = hot_[--hot_count_];
    }
  }
}

int Cq::arm(bool solicited_only) noexcept {
  if (channel == nullptr) return 0;
  const std::lock_guard guard(lock_);
  solicited_only_ = solicited_only && (solicited_only_ || !armed_);
  armed_ = true;
  doorbell_->armed = 1;
  for (size_t i = 0; i < hot_count_; ++i) cool(*hot_[i]);
  advance(Caller::kAgent);
  return 0;
}

void Cq::notify(bool solicited) noexcept {
  if (solicited_only_ && !solicited) return;
  armed_ = false;
  doorbell_->armed = 0;
  try {
    static_cast<CompChannel*>(channel)->events.push(this);
  } catch (const std::bad_alloc&) {
    overrun();
  }
}

void Cq::overrun() noexcept {
  if (!std::exchange(overrun_, true)) raise_event(IBV_EVENT_CQ_ERR, static_cast<ibv_cq*>(this));
}

// Only wr_id, status, qp_num and vendor_err mean anything in a failed completion.
void Cq::poison(ibv_wc& completion) noexcept {
  if (!profile().poisons_errors) return;
  completion.opcode = static_cast<ibv_wc_opcode>(0xDB);
  completion.byte_len = completion.imm_data = completion.src_qp = completion.wc_flags = 0xDBDBDBDB;
}

void Cq::rejoin(Qp& qp, uint32_t member) noexcept {
  const std::lock_guard guard(lock_);
  members_[member] = &qp;
}

uint32_t Cq::join(Qp& qp) {
  const std::lock_guard guard(lock_);
  const auto member = std::find(members_.begin(), members_.end(), nullptr) - members_.begin();
  if (member == std::ssize(members_)) members_.emplace_back();
  members_[member] = &qp;
  return static_cast<uint32_t>(member);
}

// As on mlx5, a queue pair takes its unpolled completions with it. On Soft-iWARP they stay.
void Cq::leave(Qp& qp, uint32_t member) noexcept {
  const std::lock_guard guard(lock_);
  members_[member] = nullptr;
  const auto hot = std::find(hot_.begin(), hot_.begin() + hot_count_, &qp.receiver());
  if (hot != hot_.begin() + hot_count_) *hot = hot_[--hot_count_];
  if (qp.send_cq == this && qp.sender().linked()) busy_.remove(qp.sender());
  entries_.erase_if([&](Entry& entry) {
    if (entry.completion.qp_num != qp.qp_num) return false;
    entry.sender = nullptr;
    return !profile().iwarp;
  });
}

}  // namespace weft::softverbs
