#include "tests/costs/meter.hpp"

#include <rdma/rdma_cma.h>
#include <sys/un.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "tests/memory/interpose.hpp"
#include "tests/support/locked.hpp"

namespace weft::cost_test::meter {
namespace {

using memory_test::next_definition;

struct State {
  std::recursive_mutex mutex;
  verbs_context driver{};
  Bill bill;
  size_t reads_completed = 0;
  size_t countdown = 0;
  Refusal refusal = Refusal::kNothing;
  size_t thread_domains = 0;
  std::map<const ibv_pd*, const ibv_td*> parent_domains;
  std::map<const ibv_qp*, const ibv_td*> queue_pairs;
  std::map<const ibv_mr*, memory_test::Span> regions;
};

using Locked = test::Locked<State>;

Request describe(const ibv_send_wr& request) {
  size_t bytes = 0;
  for (const ibv_sge& sge : std::span(request.sg_list, request.num_sge)) bytes += sge.length;
  return {request.opcode, (request.send_flags & IBV_SEND_SIGNALED) != 0, bytes};
}

int post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** refused) {
  const Locked meter;
  ibv_send_wr** end = &first;
  while (*end != nullptr && (meter->countdown == 0 || --meter->countdown != 0)) end = &(*end)->next;
  ibv_send_wr* rest = std::exchange(*end, nullptr);
  int error = first != nullptr ? meter->driver.context.ops.post_send(qp, first, refused) : 0;
  *end = rest;
  if (error == 0 && rest != nullptr) error = ENOMEM, *refused = rest;

  Post post{.qp = qp->qp_num, .reads_completed = meter->reads_completed};
  for (; first != (error != 0 ? *refused : nullptr); first = first->next) {
    post.requests.push_back(describe(*first));
  }
  meter->bill.posts.push_back(post);
  return error;
}

int post_srq_recv(ibv_srq* srq, ibv_recv_wr* first, ibv_recv_wr** refused) {
  const Locked meter;
  ++meter->bill.receive_posts;
  for (const ibv_recv_wr* next = first; next != nullptr; next = next->next) {
    ++meter->bill.receive_requests;
  }
  return meter->driver.context.ops.post_srq_recv(srq, first, refused);
}

// Like a NIC, it gives all that has arrived. soft0 may stop after the first.
int poll_cq(ibv_cq* cq, int most, ibv_wc* completions) {
  const Locked meter;
  int count = 0;
  for (int found = 1; found != 0 && count < most; count += found) {
    found = meter->driver.context.ops.poll_cq(cq, most - count, completions + count);
    if (found < 0) return found;
  }
  for (const ibv_wc& completion : std::span(completions, count)) {
    if (completion.status != IBV_WC_SUCCESS || (completion.opcode & IBV_WC_RECV) != 0) continue;
    meter->bill.send_completions.push_back(completion);
    meter->reads_completed += completion.opcode == IBV_WC_RDMA_READ ? 1 : 0;
  }
  return count;
}

ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr* attr) {
  const Locked meter;
  if (meter->refusal == Refusal::kThreadDomains) return errno = EOPNOTSUPP, nullptr;
  ibv_td* domain = meter->driver.alloc_td(context, attr);
  meter->thread_domains += domain != nullptr ? 1 : 0;
  return domain;
}

int dealloc_td(ibv_td* domain) {
  const Locked meter;
  const int error = meter->driver.dealloc_td(domain);
  meter->thread_domains -= error == 0 ? 1 : 0;
  return error;
}

ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attr) {
  const Locked meter;
  if (meter->refusal == Refusal::kParentDomains) return errno = ENOMEM, nullptr;
  ibv_pd* domain = meter->driver.alloc_parent_domain(context, attr);
  if (domain != nullptr) meter->parent_domains[domain] = attr->td;
  return domain;
}

// These calls are inline, and dispatch through the context.
void take_over(verbs_context& device) {
  const Locked meter;
  ibv_context_ops& ops = device.context.ops;
  if (ops.post_send == post_send) return;
  meter->driver = device;
  ops.post_send = post_send;
  ops.post_srq_recv = post_srq_recv;
  ops.poll_cq = poll_cq;
  if (device.alloc_td == nullptr) return;
  device.alloc_td = alloc_td;
  device.dealloc_td = dealloc_td;
  device.alloc_parent_domain = alloc_parent_domain;
}

// The stand-in and the plug-in's soft0 are the same code, and name their sockets alike. To be two
// devices, each with its own ports, they must not: so the stand-in's names get a capital letter.
int call_with_name(const char* function, void* caller, int fd, const sockaddr* name,
                   socklen_t size) {
  const auto next = reinterpret_cast<decltype(&::bind)>(dlsym(RTLD_NEXT, function));
  Dl_info library{};
  if (name->sa_family != AF_UNIX || dladdr(caller, &library) == 0 ||
      !std::string_view(library.dli_fname).ends_with("libsoftverbs-preload.so")) {
    return next(fd, name, size);
  }
  sockaddr_un apart{};
  std::memcpy(&apart, name, std::min<size_t>(size, sizeof apart));
  apart.sun_path[1] = static_cast<char>(std::toupper(apart.sun_path[1]));
  return next(fd, reinterpret_cast<const sockaddr*>(&apart), size);
}

template <class Fn>
size_t sum_over(const std::vector<Post>& posts, Fn value_of) {
  size_t sum = 0;
  for (const Post& post : posts) {
    for (const Request& request : post.requests) sum += value_of(request);
  }
  return sum;
}

}  // namespace

Bill Bill::of(uint32_t qp) const {
  Bill part{posts, send_completions};
  std::erase_if(part.posts, [&](const Post& post) { return post.qp != qp; });
  std::erase_if(part.send_completions, [&](const ibv_wc& entry) { return entry.qp_num != qp; });
  return part;
}

std::vector<size_t> Bill::chain_lengths() const {
  std::vector<size_t> lengths(posts.size());
  for (size_t i = 0; i < posts.size(); ++i) lengths[i] = posts[i].requests.size();
  return lengths;
}

size_t Bill::requests() const {
  return sum_over(posts, [](const Request& /*request*/) { return 1; });
}

size_t Bill::signaled() const {
  return sum_over(posts, [](const Request& request) { return request.signaled ? 1 : 0; });
}

size_t Bill::bytes() const {
  return sum_over(posts, [](const Request& request) { return request.bytes; });
}

Bill bill() { return Locked()->bill; }

void forget() {
  const Locked meter;
  meter->bill = {};
  meter->reads_completed = 0;
}

Holdings holdings() {
  const Locked meter;
  Holdings all{.thread_domains = meter->thread_domains,
               .parent_domains = meter->parent_domains.size()};
  for (const auto& [handle, domain] : meter->queue_pairs) all.queue_pairs.push_back(domain);
  for (const auto& [handle, span] : meter->regions) all.regions.push_back(span);
  return all;
}

void refuse_request(size_t nth) { Locked()->countdown = nth; }
void refuse(Refusal what) { Locked()->refusal = what; }

// The program exports these, so they come before the libraries' own. The parentheses keep out
// the macros of the same names.
extern "C" {

int bind(int fd, const sockaddr* name, socklen_t size) noexcept {
  return call_with_name(__func__, __builtin_return_address(0), fd, name, size);
}

int connect(int fd, const sockaddr* name, socklen_t size) {
  return call_with_name(__func__, __builtin_return_address(0), fd, name, size);
}

ibv_context** rdma_get_devices(int* count) {
  return memory_test::pose_as_nic(
      next_definition<ibv_context**(int*)>(__func__, "RDMACM_1.0")(count));
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* attr) {
  const int result =
      next_definition<decltype(rdma_create_qp)>(__func__, "RDMACM_1.0")(id, pd, attr);
  if (result != 0) return result;
  const Locked meter;
  const auto parent = meter->parent_domains.find(pd);
  meter->queue_pairs[id->qp] = parent != meter->parent_domains.end() ? parent->second : nullptr;
  return 0;
}

void rdma_destroy_qp(rdma_cm_id* id) {
  Locked()->queue_pairs.erase(id->qp);
  next_definition<void(rdma_cm_id*)>(__func__, "RDMACM_1.0")(id);
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  take_over(*verbs_get_ctx(context));
  return next_definition<ibv_pd*(ibv_context*)>(__func__, "IBVERBS_1.1")(context);
}

int ibv_dealloc_pd(ibv_pd* pd) {
  const Locked meter;
  const int error = next_definition<int(ibv_pd*)>(__func__, "IBVERBS_1.1")(pd);
  if (error == 0) meter->parent_domains.erase(pd);
  return error;
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* start, size_t length, uint64_t iova, unsigned access) {
  ibv_mr* region = next_definition<decltype(ibv_reg_mr_iova2)>(__func__, "IBVERBS_1.8")(
      pd, start, length, iova, access);
  if (region != nullptr) Locked()->regions[region] = {static_cast<std::byte*>(start), length};
  return region;
}

ibv_mr*(ibv_reg_mr)(ibv_pd* pd, void* start, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, start, length, reinterpret_cast<uintptr_t>(start), access);
}

int ibv_dereg_mr(ibv_mr* region) {
  Locked()->regions.erase(region);
  return next_definition<int(ibv_mr*)>(__func__, "IBVERBS_1.1")(region);
}
}

}  // namespace weft::cost_test::meter
