#include "softverbs/faults.hpp"

#include <charconv>
#include <cstdlib>
#include <random>
#include <string_view>

#include "softverbs/async_events.hpp"
#include "softverbs/qp.hpp"
#include "util/words.hpp"

namespace weft::softverbs {
namespace {

// The first seven are in the order of Call.
constexpr std::array<std::string_view, 16> kFaultNames{
    "alloc_pd",  "reg_mr",   "create_cq",      "create_srq", "create_qp", "post_send",
    "post_recv", "qp_error", "port_down",      "silence",    "memlock",   "seed",
    "outage_ms", "lookups",  "stale_requests", "missed_arp"};
enum Fault : size_t {
  kQpError = 7,
  kPortDown,
  kSilence,
  kMemlock,
  kSeed,
  kOutage,
  kLookups,
  kStaleRequests,
  kMissedArp
};

struct Range {
  uint64_t least = 0;
  uint64_t most = 0;
};

struct Plan {
  std::array<uint64_t, kFaultNames.size()> values{};  // zero for none
  bool any = false;
  bool usable = true;
};

bool parse_number(std::string_view text, uint64_t& value) noexcept {
  const char* end = text.data() + text.size();
  const std::from_chars_result parsed = std::from_chars(text.data(), end, value);
  return parsed.ec == std::errc() && parsed.ptr == end && value != 0;
}

// NAME=N or NAME=A-B
bool parse_item(std::string_view item, std::array<Range, kFaultNames.size()>& ranges) noexcept {
  const size_t equals = item.find('=');
  const auto* name = std::find(kFaultNames.begin(), kFaultNames.end(), item.substr(0, equals));
  if (equals == item.npos || name == kFaultNames.end()) return false;
  Range& range = ranges[name - kFaultNames.begin()];
  const std::string_view value = item.substr(equals + 1);
  const size_t dash = value.find('-');
  return parse_number(value.substr(0, dash), range.least) &&
         parse_number(dash == value.npos ? value : value.substr(dash + 1), range.most) &&
         range.least <= range.most;
}

Plan read_plan() noexcept {
  std::array<Range, kFaultNames.size()> ranges{};
  Plan plan;
  for_each_word(std::getenv("SOFTVERBS_FAULTS"), [&](std::string_view item) {
    plan.any = true;
    plan.usable = parse_item(item, ranges) && plan.usable;
  });
  if (!plan.usable) return {.usable = false};
  // The engine's output is fixed by the standard, and a distribution's is not.
  std::mt19937_64 random(ranges[kSeed].least);
  for (size_t i = 0; i < ranges.size(); ++i) {
    plan.values[i] = ranges[i].least + random() % (ranges[i].most - ranges[i].least + 1);
  }
  return plan;
}

const Plan& plan() noexcept {
  static const Plan chosen = read_plan();
  return chosen;
}

constinit std::array<std::atomic<uint64_t>, kQpError> call_counts{};
constinit std::atomic<uint64_t> locked_bytes{0};
constinit std::atomic<bool> port_down{false};

uint64_t count(Call call) noexcept { return ++call_counts[static_cast<size_t>(call)]; }
uint64_t fails_at(Call call) noexcept { return plan().values[static_cast<size_t>(call)]; }

int post_send_with_faults(ibv_qp* handle, ibv_send_wr* wr, ibv_send_wr** bad) noexcept {
  Qp& qp = static_cast<Qp&>(*handle);
  const uint64_t number = count(Call::kPostSend);
  if (number == fails_at(Call::kPostSend)) return *bad = wr, ENOMEM;
  if (number == plan().values[kQpError]) {
    raise_event(IBV_EVENT_QP_FATAL, handle);
    qp.fail_and_flush();
  }
  if (number == plan().values[kPortDown]) {
    port_down = true;
    raise_port_event(IBV_EVENT_PORT_ERR);
  }
  if (number == plan().values[kPortDown] || number == plan().values[kSilence]) {
    const std::chrono::milliseconds outage(
        number == plan().values[kSilence] ? plan().values[kOutage] : 0);
    static_cast<Pd*>(qp.pd)->device().go_offline(outage.count() != 0 ? Deadline(outage)
                                                                     : Deadline());
  }
  return qp.post_send(wr, bad);
}

size_t whole_pages(const void* address, size_t size) noexcept {
  const size_t page = getpagesize();
  return (reinterpret_cast<uintptr_t>(address) % page + size + page - 1) / page * page;
}

}  // namespace

const char* faults_problem() noexcept {
  return plan().usable
             ? nullptr
             : "SOFTVERBS_FAULTS takes NAME=N or NAME=A-B, from 1 up, where NAME is "
               "alloc_pd, reg_mr, create_cq, create_srq, create_qp, post_send, post_recv, "
               "qp_error, port_down, silence, outage_ms, memlock, lookups, stale_requests, "
               "missed_arp or seed";
}

void count_call(Call call) {
  if (count(call) == fails_at(call)) throw_errno(ENOMEM, "an injected fault");
}

void add_posting_faults(ibv_context_ops& ops) noexcept {
  if (!plan().any) return;
  ops.post_send = post_send_with_faults;
  ops.post_recv = [](ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad) {
    if (count(Call::kPostRecv) == fails_at(Call::kPostRecv)) return *bad = wr, ENOMEM;
    return static_cast<Qp*>(qp)->post_receive(wr, bad);
  };
  ops.post_srq_recv = [](ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad) {
    if (count(Call::kPostRecv) == fails_at(Call::kPostRecv)) return *bad = wr, ENOMEM;
    return static_cast<Srq*>(srq)->queue().post(wr, bad);
  };
}

bool lookup_fails() noexcept {
  static constinit std::atomic<uint64_t> lookups{0};
  const uint64_t period = plan().values[kLookups];
  return period != 0 && ++lookups % (period + 1) != 0;
}

bool request_is_stale() noexcept {
  static constinit std::atomic<uint64_t> requests{0};
  return ++requests <= plan().values[kStaleRequests];
}

bool misses_arp_reply() noexcept {
  static constinit std::atomic<uint64_t> lookups{0};
  return ++lookups <= plan().values[kMissedArp];
}

bool port_is_down() noexcept { return port_down; }

// As in the kernel, a page counts once for each region that it is in.
LockedMemory::LockedMemory(const void* address, size_t size) : bytes_(whole_pages(address, size)) {
  const uint64_t limit = plan().values[kMemlock];
  if ((locked_bytes += bytes_) <= limit || limit == 0) return;
  locked_bytes -= bytes_;
  throw_errno(ENOMEM, "the limit on locked memory");
}

LockedMemory::~LockedMemory() { locked_bytes -= bytes_; }

}  // namespace weft::softverbs
