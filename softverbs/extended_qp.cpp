#include "softverbs/boundary.hpp"
#include "softverbs/qp.hpp"
#include "softverbs/softverbs.hpp"

namespace weft::softverbs {
namespace {

// Bit N of send_ops_flags stands for opcode N.
static_assert(IBV_QP_EX_WITH_RDMA_READ == 1 << IBV_WR_RDMA_READ &&
              IBV_QP_EX_WITH_SEND_WITH_INV == 1 << IBV_WR_SEND_WITH_INV);

Qp& pair_of(ibv_qp_ex* handle) noexcept { return static_cast<Qp&>(handle->qp_base); }

// These calls return nothing, so an error waits for ibv_wr_complete.
ibv_send_wr& begin(ibv_qp_ex* handle, ibv_wr_opcode opcode) noexcept {
  RequestBuilder& builder = *pair_of(handle).builder;
  if (builder.error == 0 && (builder.operations >> opcode & 1) == 0) builder.error = EINVAL;
  if (builder.error == 0) builder.error = errno_of([&] { builder.requests.emplace_back(); });
  RequestBuilder::Request& request =
      builder.error == 0 ? builder.requests.back() : builder.discarded;
  request.wr = {.wr_id = handle->wr_id,
                .sg_list = request.sges.data(),
                .opcode = opcode,
                .send_flags = handle->wr_flags & ~unsigned{IBV_SEND_INLINE}};
  return request.wr;
}

RequestBuilder::Request& latest(ibv_qp_ex* handle, bool fits = true) noexcept {
  RequestBuilder& builder = *pair_of(handle).builder;
  if (builder.error == 0 && (builder.requests.empty() || !fits)) builder.error = EINVAL;
  return builder.error == 0 ? builder.requests.back() : builder.discarded;
}

ibv_send_wr& begin_rdma(ibv_qp_ex* handle, ibv_wr_opcode opcode, uint32_t key, uint64_t address) {
  ibv_send_wr& wr = begin(handle, opcode);
  wr.wr.rdma = {address, key};
  return wr;
}

void set_sges(ibv_qp_ex* handle, size_t count, const ibv_sge* sges) noexcept {
  RequestBuilder::Request& request = latest(handle, count <= kMaxSges);
  std::copy_n(sges, std::min<size_t>(count, kMaxSges), request.sges.begin());
  request.wr.num_sge = static_cast<int>(count);
}

void set_inline(ibv_qp_ex* handle, size_t count, const ibv_data_buf* buffers) noexcept {
  RequestBuilder& builder = *pair_of(handle).builder;
  RequestBuilder::Request& request = latest(handle);
  std::vector<std::byte>& data = request.inline_data;
  data.clear();
  for (const ibv_data_buf& buffer : std::span(buffers, count)) {
    const auto* bytes = static_cast<const std::byte*>(buffer.addr);
    if (builder.error == 0 && buffer.length > kMaxInline - data.size()) builder.error = EINVAL;
    if (builder.error != 0) return;
    builder.error = errno_of([&] { data.insert(data.end(), bytes, bytes + buffer.length); });
  }
  request.sges[0] = {reinterpret_cast<uintptr_t>(data.data()), static_cast<uint32_t>(data.size())};
  request.wr.num_sge = 1;
  request.wr.send_flags |= IBV_SEND_INLINE;
}

void end_batch(ibv_qp_ex* handle) noexcept {
  RequestBuilder& builder = *pair_of(handle).builder;
  builder.requests.clear();
  builder.error = 0;
  builder.mutex.unlock();
}

// Either all of the requests are posted, or none.
int post_batch(ibv_qp_ex* handle) noexcept {
  Qp& qp = pair_of(handle);
  ibv_send_wr* first = nullptr;
  for (auto request = qp.builder->requests.rbegin(); request != qp.builder->requests.rend();
       ++request) {
    request->wr.next = std::exchange(first, &request->wr);
  }
  int error = qp.builder->error != 0 ? qp.builder->error : qp.check_all(first);
  ibv_send_wr* refused = nullptr;
  if (error == 0) error = ibv_post_send(&qp, first, &refused);
  end_batch(handle);
  return error;
}

void add_operations(ibv_qp_ex& ex) noexcept {
  using Q = ibv_qp_ex*;
  ex.wr_send = [](Q qp) { begin(qp, IBV_WR_SEND); };
  ex.wr_send_imm = [](Q qp, __be32 data) { begin(qp, IBV_WR_SEND_WITH_IMM).imm_data = data; };
  ex.wr_send_inv = [](Q qp, uint32_t key) {
    begin(qp, IBV_WR_SEND_WITH_INV).invalidate_rkey = key;
  };
  ex.wr_local_inv = [](Q qp, uint32_t key) { begin(qp, IBV_WR_LOCAL_INV).invalidate_rkey = key; };
  ex.wr_rdma_read = [](Q qp, uint32_t key, uint64_t at) {
    begin_rdma(qp, IBV_WR_RDMA_READ, key, at);
  };
  ex.wr_rdma_write = [](Q qp, uint32_t key, uint64_t at) {
    begin_rdma(qp, IBV_WR_RDMA_WRITE, key, at);
  };
  ex.wr_rdma_write_imm = [](Q qp, uint32_t key, uint64_t at, __be32 data) {
    begin_rdma(qp, IBV_WR_RDMA_WRITE_WITH_IMM, key, at).imm_data = data;
  };
  ex.wr_atomic_cmp_swp = [](Q qp, uint32_t key, uint64_t at, uint64_t compare, uint64_t swap) {
    begin(qp, IBV_WR_ATOMIC_CMP_AND_SWP).wr.atomic = {at, compare, swap, key};
  };
  ex.wr_atomic_fetch_add = [](Q qp, uint32_t key, uint64_t at, uint64_t add) {
    begin(qp, IBV_WR_ATOMIC_FETCH_AND_ADD).wr.atomic = {at, add, 0, key};
  };
  ex.wr_bind_mw = [](Q qp, ibv_mw* window, uint32_t key, const ibv_mw_bind_info* range) {
    begin(qp, IBV_WR_BIND_MW).bind_mw = {window, key, *range};
  };
}

void add_setters(ibv_qp_ex& ex) noexcept {
  using Q = ibv_qp_ex*;
  ex.wr_set_ud_addr = [](Q qp, ibv_ah* address, uint32_t number, uint32_t qkey) {
    latest(qp).wr.wr.ud = {address, number, qkey};
  };
  ex.wr_set_sge_list = set_sges;
  ex.wr_set_sge = [](Q qp, uint32_t key, uint64_t address, uint32_t length) {
    const ibv_sge sge{address, length, key};
    set_sges(qp, 1, &sge);
  };
  ex.wr_set_inline_data_list = set_inline;
  ex.wr_set_inline_data = [](Q qp, void* address, size_t length) {
    const ibv_data_buf buffer{address, length};
    set_inline(qp, 1, &buffer);
  };
  ex.wr_start = [](Q qp) { pair_of(qp).builder->mutex.lock(); };
  ex.wr_complete = post_batch;
  ex.wr_abort = end_batch;
}

std::unique_ptr<Qp> make_qp(const ibv_qp_init_attr_ex& attr) {
  constexpr uint32_t kKnown =
      IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  const auto has = [&](uint32_t field) { return (attr.comp_mask & field) != 0; };
  if (has(~kKnown) || (has(IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr.create_flags != 0)) {
    throw_errno(EOPNOTSUPP, "extended attributes");
  }
  if (!has(IBV_QP_INIT_ATTR_PD) || attr.pd == nullptr) throw_errno(EINVAL, "no PD");
  auto qp =
      std::make_unique<Qp>(static_cast<Pd&>(*attr.pd),
                           ibv_qp_init_attr{attr.qp_context, attr.send_cq, attr.recv_cq, attr.srq,
                                            attr.cap, attr.qp_type, attr.sq_sig_all});
  if (!has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) return qp;
  if ((attr.send_ops_flags & ~uint64_t{qp->sender().opcodes()}) != 0) {
    throw_errno(EOPNOTSUPP, "send operations");
  }
  qp->builder = std::make_unique<RequestBuilder>();
  qp->builder->operations = attr.send_ops_flags;
  add_operations(qp->extended());
  add_setters(qp->extended());
  return qp;
}

}  // namespace

ibv_qp* create_qp_ex(ibv_context* /*context*/, ibv_qp_init_attr_ex* attr) noexcept {
  ibv_qp* qp = nullptr;
  const int error = errno_of([&] { qp = make_qp(*attr).release(); });
  if (error != 0) errno = error;
  return qp;
}

ibv_qp_ex* qp_to_qp_ex(ibv_qp* qp) noexcept {
  Qp& pair = static_cast<Qp&>(*qp);
  return pair.builder ? &pair.extended() : nullptr;
}

}  // namespace weft::softverbs
