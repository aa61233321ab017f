#include "tests/memory/spy.hpp"

#include <rdma/rdma_cma.h>
#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "tests/memory/host.hpp"
#include "tests/memory/interpose.hpp"
#include "tests/support/locked.hpp"

namespace weft::memory_test::spy {
namespace {

struct Window {
  uint32_t key = 0;
  bool bound = false;
  uint32_t invalidating_qp = 0;  // until a completion confirms it
};

struct State {
  bool strikes(Fault opportunity) {
    return opportunity == fault && countdown != 0 && --countdown == 0;
  }

  std::recursive_mutex mutex;
  ibv_context_ops driver{};
  History history;
  std::map<ibv_mr*, Grant> regions;
  std::map<ibv_mw*, Window> windows;
  std::map<uint32_t, ibv_qp*> queue_pairs;
  Fault fault{};
  size_t countdown = 0;
  Span refused;
  bool refuses_windows = false;
  bool hides_remote_invalidation = false;
  uint32_t on_demand_operations = 0;
  bool copies_on_fork = true;
  bool prepared_for_fork = false;
  decltype(verbs_context::query_device_ex) query_device_ex = nullptr;
};

using Locked = test::Locked<State>;

void break_qp(ibv_qp* qp) {
  ibv_qp_attr attr{.qp_state = IBV_QPS_ERR};
  if (ibv_modify_qp(qp, &attr, IBV_QP_STATE) != 0) std::abort();
}

void record(const ibv_qp& qp, const ibv_send_wr& request, std::vector<uint32_t>& invalidated) {
  const Locked spy;
  if (request.opcode == IBV_WR_BIND_MW) {
    const auto& [window, key, range] = request.bind_mw;
    spy->history.binds.push_back({range.addr, range.length, range.mw_access_flags, key});
    spy->windows.at(window) = {.key = key, .bound = true};
  } else if (request.opcode == IBV_WR_SEND_WITH_INV) {
    spy->history.remote_invalidations.push_back(request.invalidate_rkey);
  } else if (request.opcode == IBV_WR_LOCAL_INV) {
    invalidated.push_back(request.invalidate_rkey);
    for (auto& [handle, window] : spy->windows) {
      if (window.key == request.invalidate_rkey) window.invalidating_qp = qp.qp_num;
    }
  }
}

// A completion also confirms the unsignaled invalidations before it.
void record(const ibv_wc& completion) {
  const Locked spy;
  const bool local = completion.opcode == IBV_WC_LOCAL_INV;
  if (!local && (completion.wc_flags & IBV_WC_WITH_INV) == 0) return;
  for (auto& [handle, window] : spy->windows) {
    if (local ? window.invalidating_qp == completion.qp_num
              : window.key == completion.invalidated_rkey) {
      window = {};
    }
  }
}

int post_one(ibv_qp* qp, ibv_send_wr request) {
  const Locked spy;
  if (spy->strikes(Fault::kRefusedRequest)) return ENOMEM;
  if (spy->strikes(Fault::kErrorAtRequest)) break_qp(qp);
  request.next = nullptr;
  ibv_send_wr* refused = nullptr;
  return spy->driver.post_send(qp, &request, &refused);
}

int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
  const Locked spy;
  std::vector<uint32_t> invalidated;
  int error = 0;
  for (; request != nullptr && (error = post_one(qp, *request)) == 0; request = request->next) {
    record(*qp, *request, invalidated);
  }
  if (!invalidated.empty()) spy->history.local_invalidations.push_back(invalidated);
  if (error != 0) *refused = request;
  return error;
}

int poll_cq(ibv_cq* cq, int most, ibv_wc* completions) {
  const Locked spy;
  const int count = spy->driver.poll_cq(cq, most, completions);
  for (ibv_wc& completion : std::span(completions, std::max(count, 0))) {
    if (completion.status != IBV_WC_SUCCESS) continue;
    if (spy->hides_remote_invalidation) completion.wc_flags &= ~IBV_WC_WITH_INV;
    record(completion);
    const auto qp = spy->queue_pairs.find(completion.qp_num);
    if (qp != spy->queue_pairs.end() && spy->strikes(Fault::kErrorAtCompletion)) {
      break_qp(qp->second);
    }
  }
  return count;
}

ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) {
  const Locked spy;
  if (spy->refuses_windows || spy->strikes(Fault::kRefusedWindow)) return errno = ENOMEM, nullptr;
  ibv_mw* window = spy->driver.alloc_mw(pd, type);
  if (window == nullptr) return nullptr;
  spy->windows[window] = {};
  ++spy->history.windows_made;
  return window;
}

int dealloc_mw(ibv_mw* window) {
  const Locked spy;
  const int error = spy->driver.dealloc_mw(window);
  if (error == 0) spy->windows.erase(window);
  return error;
}

int query_device_ex(ibv_context* context, const ibv_query_device_ex_input* input,
                    ibv_device_attr_ex* attr, size_t size) {
  const Locked spy;
  const int error = spy->query_device_ex(context, input, attr, size);
  attr->odp_caps = {spy->on_demand_operations != 0 ? uint64_t{IBV_ODP_SUPPORT} : 0,
                    {spy->on_demand_operations}};
  return error;
}

// The data path is inline, and dispatches through this table.
void take_over(ibv_context* context) {
  const Locked spy;
  ibv_context_ops& ops = context->ops;
  if (ops.post_send == post_send) return;
  spy->driver = ops;
  ops.post_send = post_send;
  ops.poll_cq = poll_cq;
  ops.alloc_mw = alloc_mw;
  ops.dealloc_mw = dealloc_mw;
  spy->query_device_ex = std::exchange(verbs_get_ctx(context)->query_device_ex, query_device_ex);
}

}  // namespace

History history() { return Locked()->history; }
void forget() { Locked()->history = {}; }

size_t registrations_of(Span span) {
  const Grants all = history().registrations;
  return std::count_if(all.begin(), all.end(), [&](auto& grant) { return grant.overlaps(span); });
}

Grants regions() {
  const Locked spy;
  Grants all;
  for (const auto& [handle, grant] : spy->regions) all.push_back(grant);
  return all;
}

Grants regions_over(Span span) {
  Grants found = regions();
  std::erase_if(found, [&](const Grant& grant) { return !grant.overlaps(span); });
  return found;
}

size_t windows() { return Locked()->windows.size(); }

size_t bound_windows() {
  const Locked spy;
  return std::count_if(spy->windows.begin(), spy->windows.end(),
                       [](const auto& entry) { return entry.second.bound; });
}

void inject(Fault fault, size_t nth) {
  const Locked spy;
  spy->fault = fault;
  spy->countdown = nth;
}

bool disarm() { return std::exchange(Locked()->countdown, 0) == 0; }
void refuse_regions_over(Span span) { Locked()->refused = span; }
void refuse_windows() { Locked()->refuses_windows = true; }
void hide_remote_invalidation() { Locked()->hides_remote_invalidation = true; }
void claim_on_demand_paging(uint32_t operations) { Locked()->on_demand_operations = operations; }
void claim_no_copy_on_fork() { Locked()->copies_on_fork = false; }
bool prepared_for_fork() { return Locked()->prepared_for_fork; }

// The program exports these, so they come before the libraries' own. The parentheses keep out
// the macros of the same names.
extern "C" {

ibv_context** rdma_get_devices(int* count) {
  ibv_context** list = next_definition<ibv_context**(int*)>(__func__, "RDMACM_1.0")(count);
  return device_name() == kStandIn ? pose_as_nic(list) : list;
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* attr) {
  const int result =
      next_definition<decltype(rdma_create_qp)>(__func__, "RDMACM_1.0")(id, pd, attr);
  if (result == 0) Locked()->queue_pairs[id->qp->qp_num] = id->qp;
  return result;
}

ibv_fork_status ibv_is_fork_initialized() {
  return Locked()->copies_on_fork ? IBV_FORK_UNNEEDED : IBV_FORK_DISABLED;
}

int ibv_fork_init() {
  const Locked spy;
  spy->prepared_for_fork = spy->history.registrations.empty();
  return spy->prepared_for_fork ? 0 : EINVAL;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  take_over(context);
  return next_definition<ibv_pd*(ibv_context*)>(__func__, "IBVERBS_1.1")(context);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* start, size_t length, uint64_t iova, unsigned access) {
  const Locked spy;
  Grant grant{reinterpret_cast<uintptr_t>(start), length, access};
  if (grant.overlaps(spy->refused) || spy->strikes(Fault::kRefusedRegion)) {
    return errno = ENOMEM, nullptr;
  }
  ibv_mr* region = next_definition<decltype(ibv_reg_mr_iova2)>(__func__, "IBVERBS_1.8")(
      pd, start, length, iova, access & ~IBV_ACCESS_ON_DEMAND);
  if (region == nullptr) return nullptr;
  // Pinning faults the pages in, which soft0 does not do.
  if ((access & IBV_ACCESS_ON_DEMAND) == 0) {
    const size_t offset = grant.address % kPage;
    madvise(static_cast<std::byte*>(start) - offset, offset + length,
            (access & IBV_ACCESS_LOCAL_WRITE) != 0 ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
  }
  grant.key = region->rkey;
  spy->history.registrations.push_back(spy->regions[region] = grant);
  return region;
}

ibv_mr*(ibv_reg_mr)(ibv_pd* pd, void* start, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, start, length, reinterpret_cast<uintptr_t>(start), access);
}

int ibv_dereg_mr(ibv_mr* region) {
  const Locked spy;
  const int error = next_definition<int(ibv_mr*)>(__func__, "IBVERBS_1.1")(region);
  if (error == 0) spy->regions.erase(region);
  return error;
}
}

}  // namespace weft::memory_test::spy
