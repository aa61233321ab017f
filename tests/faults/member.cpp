#include "tests/faults/member.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::faults {
namespace {

constexpr uint32_t kUntouched = 0xDEADBEEF;

uint32_t given(const Collective& collective, size_t rank, size_t index) {
  return static_cast<uint32_t>((rank + 1) * (rank + 7) * 2654435761 + index * (2 * rank + 1) +
                               size_t{collective.seed} * 40503);
}

size_t input_count(const Collective& collective, const Group& group) {
  const size_t all = collective.count * group.addresses.size();
  switch (collective.kind) {
    case FI_ALLTOALL:
    case FI_REDUCE_SCATTER: return all;
    case FI_SCATTER: return group.rank == collective.root ? all : 0;
    default: return collective.count;
  }
}

// By the definitions of fi_collective(3).
std::vector<uint32_t> result_of(const Collective& collective, const Group& group) {
  const fi_collective_op kind = collective.kind;
  const bool is_root = group.rank == collective.root;
  if (kind == FI_BARRIER || ((kind == FI_REDUCE || kind == FI_GATHER) && !is_root)) return {};
  const bool is_split = kind == FI_ALLTOALL || kind == FI_REDUCE_SCATTER || kind == FI_SCATTER;
  const bool collects = kind == FI_ALLTOALL || kind == FI_ALLGATHER || kind == FI_GATHER;
  const size_t first = is_split ? group.rank * collective.count : 0;
  std::vector<uint32_t> result(collective.count * (collects ? group.addresses.size() : 1));
  for (size_t rank = 0; rank < group.addresses.size(); ++rank) {
    if ((kind == FI_BROADCAST || kind == FI_SCATTER) && rank != collective.root) continue;
    uint32_t* block = result.data() + (collects ? rank * collective.count : 0);
    for (size_t i = 0; i < collective.count; ++i) block[i] += given(collective, rank, first + i);
  }
  return result;
}

ssize_t start(fid_ep* ep, const Group& group, const Collective& collective, const void* in,
              void* out, Call* call) {
  const fi_addr_t to = fi_mc_addr(group.handle);
  const fi_addr_t root = group.addresses[collective.root];
  const size_t n = collective.count;
  constexpr fi_datatype kType = FI_UINT32;
  switch (collective.kind) {
    case FI_BARRIER: return fi_barrier(ep, to, call);
    case FI_BROADCAST: return fi_broadcast(ep, out, n, nullptr, to, root, kType, 0, call);
    case FI_ALLTOALL: return fi_alltoall(ep, in, n, nullptr, out, nullptr, to, kType, 0, call);
    case FI_ALLGATHER: return fi_allgather(ep, in, n, nullptr, out, nullptr, to, kType, 0, call);
    case FI_SCATTER: return fi_scatter(ep, in, n, nullptr, out, nullptr, to, root, kType, 0, call);
    case FI_GATHER: return fi_gather(ep, in, n, nullptr, out, nullptr, to, root, kType, 0, call);
    case FI_ALLREDUCE:
      return fi_allreduce(ep, in, n, nullptr, out, nullptr, to, kType, FI_SUM, 0, call);
    case FI_REDUCE_SCATTER:
      return fi_reduce_scatter(ep, in, n, nullptr, out, nullptr, to, kType, FI_SUM, 0, call);
    default: return fi_reduce(ep, in, n, nullptr, out, nullptr, to, root, kType, FI_SUM, 0, call);
  }
}

}  // namespace

OwnedInfo find_collective_info(uint64_t caps, const std::function<void(fi_info&)>& adjust) {
  const OwnedInfo hints(fi_allocinfo(), fi_freeinfo);
  hints->ep_attr->type = FI_EP_RDM;
  hints->caps = caps;
  hints->fabric_attr->prov_name = strdup("weft");
  hints->domain_attr->name = strdup(device_name().c_str());
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  if (adjust) adjust(*hints);
  fi_info* found = nullptr;
  const int result =
      fi_getinfo(FI_VERSION(1, 17), host_address(), "0", FI_SOURCE, hints.get(), &found);
  if (result != -FI_ENODATA) succeed(result, "fi_getinfo");
  return {found, fi_freeinfo};
}

Member::Member(OwnedInfo from, uint64_t cq_flags) : info(std::move(from)) {
  expect(info != nullptr, "weft offers what a member needs");
  fi_eq_attr eq_attr{.wait_obj = FI_WAIT_UNSPEC};
  fi_cq_attr cq_attr{.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_UNSPEC};
  fi_av_attr av_attr{};
  auto* fabric = objects.open<fid_fabric>(
      "fi_fabric", [&](auto out) { return fi_fabric(info->fabric_attr, out, nullptr); });
  eq = objects.open<fid_eq>("fi_eq_open",
                            [&](auto out) { return fi_eq_open(fabric, &eq_attr, out, nullptr); });
  domain = objects.open<fid_domain>(
      "fi_domain", [&](auto out) { return fi_domain(fabric, info.get(), out, nullptr); });
  cq = objects.open<fid_cq>("fi_cq_open",
                            [&](auto out) { return fi_cq_open(domain, &cq_attr, out, nullptr); });
  av = objects.open<fid_av>("fi_av_open",
                            [&](auto out) { return fi_av_open(domain, &av_attr, out, nullptr); });
  enable(open_endpoint(cq_flags));
}

void Member::enable(fid_ep* opened) {
  ep = opened;
  succeed(fi_ep_bind(ep, &eq->fid, 0), "binding the EQ");
  succeed(fi_enable(ep), "fi_enable");
  name = faults::address_of(&ep->fid);
}

fid_ep* Member::open_endpoint(uint64_t cq_flags) {
  auto* opened = objects.open<fid_ep>(
      "fi_endpoint", [&](auto out) { return fi_endpoint(domain, info.get(), out, nullptr); });
  succeed(fi_ep_bind(opened, &av->fid, 0), "binding the AV");
  succeed(fi_ep_bind(opened, &cq->fid, FI_TRANSMIT | FI_RECV | cq_flags), "binding the CQ");
  return opened;
}

fi_addr_t Member::address_of(const Address& peer) {
  const auto index = static_cast<fi_addr_t>(std::ranges::find(inserted_, peer) - inserted_.begin());
  if (index != inserted_.size()) return index;
  expect(fi_av_insert(av, peer.data(), 1, nullptr, 0, nullptr) == 1, "an address is inserted");
  inserted_.push_back(peer);
  return index;
}

fid_av_set* Member::open_set(const fi_av_set_attr& attr) {
  fi_av_set_attr copy = attr;
  return objects.open<fid_av_set>("fi_av_set",
                                  [&](auto out) { return fi_av_set(av, &copy, out, nullptr); });
}

// Each member has itself first in its AV, so their addresses differ from each other's and from the
// ranks.
fid_av_set* Member::open_set(std::span<const Address> names) {
  address_of(name);
  fid_av_set* set = open_set();
  for (const Address& one : names)
    succeed(fi_av_set_insert(set, address_of(one)), "fi_av_set_insert");
  return set;
}

Group& Member::join(std::span<const Address> names) {
  fid_av_set* set = open_set(names);
  Group& group = groups.emplace_back();
  for (const Address& one : names) group.addresses.push_back(address_of(one));
  group.rank = std::ranges::find(names, name) - names.begin();
  fi_addr_t whole = 0;
  succeed(fi_av_set_addr(set, &whole), "fi_av_set_addr");
  group.handle = objects.open<fid_mc>("fi_join_collective", [&](auto out) {
    return fi_join_collective(ep, whole, set, 0, out, &group);
  });
  objects.close(&set->fid);
  return group;
}

// The result has an element to spare. In place, what lies beyond the result is not looked at.
Call& Member::post(const Group& group, const Collective& collective) {
  Call& call = calls.emplace_back();
  for (size_t i = 0, count = input_count(collective, group); i < count; ++i)
    call.input.push_back(given(collective, group.rank, i));
  call.expected = result_of(collective, group);
  const bool has_result = !call.expected.empty();
  const bool is_source = collective.kind == FI_BROADCAST && group.rank == collective.root;
  const bool shares = has_result && (collective.in_place || is_source);
  if (shares) call.result = call.input;
  call.result.resize(std::max(call.result.size(), call.expected.size()) + 1, kUntouched);
  call.expected.insert(call.expected.end(), call.result.begin() + std::ssize(call.expected),
                       call.result.end());
  succeed(start(ep, group, collective, shares ? call.result.data() : call.input.data(),
                has_result ? call.result.data() : nullptr, &call),
          "posting a collective");
  return call;
}

bool Member::read_cq() {
  fi_cq_err_entry entry{};
  ssize_t count = fi_cq_read(cq, &entry, 1);
  if (count == -FI_EAGAIN) return false;
  if (count == -FI_EAVAIL) count = fi_cq_readerr(cq, &entry, 0);
  expect(count == 1 && entry.op_context != nullptr, "an entry has the context of a call");
  Call& call = *static_cast<Call*>(entry.op_context);
  expect(!std::exchange(call.ended, true), "an operation ends only once");
  call.entry = entry;
  return true;
}

void Member::read_eq() {
  uint32_t type = 0;
  fi_eq_entry entry{};
  fi_eq_err_entry error{};
  const ssize_t size = fi_eq_read(eq, &type, &entry, sizeof entry, 0);
  if (size == -FI_EAGAIN) return;
  if (size == -FI_EAVAIL) {
    expect(fi_eq_readerr(eq, &error, 0) > 0, "an error event can be read");
    entry = {error.fid, error.context};
  } else {
    expect(size == sizeof entry && type == FI_JOIN_COMPLETE, "an event is that of a join");
  }
  Group& group = *static_cast<Group*>(entry.context);
  expect(entry.fid == &group.handle->fid, "an event names its group");
  expect(std::exchange(group.join_error, error.err) == -1, "a join ends only once");
}

bool Member::drive() {
  while (read_cq()) {
  }
  read_eq();
  return std::ranges::all_of(calls, &Call::ended) &&
         std::ranges::count(groups, -1, &Group::join_error) == 0;
}

}  // namespace weft::faults
