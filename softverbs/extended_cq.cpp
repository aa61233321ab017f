#include "softverbs/cq.hpp"
#include "softverbs/extended.hpp"
#include "softverbs/softverbs.hpp"

namespace weft::softverbs {
namespace {

Cq& queue_of(ibv_cq_ex* handle) noexcept { return static_cast<Cq&>(*ibv_cq_ex_to_cq(handle)); }

int next_completion(ibv_cq_ex* handle) noexcept {
  Cq& cq = queue_of(handle);
  const int count = cq.poll(1, &cq.current);
  if (count != 1) return count == 0 ? ENOENT : -count;
  handle->wr_id = cq.current.wr_id;
  handle->status = cq.current.status;
  return 0;
}

int start_batch(ibv_cq_ex* handle, ibv_poll_cq_attr* attr) noexcept {
  if (attr->comp_mask != 0) return EINVAL;
  queue_of(handle).batch_lock.lock();
  const int error = next_completion(handle);
  if (error != 0) queue_of(handle).batch_lock.unlock();
  return error;
}

template <class Result, auto Field>
Result read_field(ibv_cq_ex* handle) noexcept {
  return queue_of(handle).current.*Field;
}

}  // namespace

ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) noexcept {
  const uint32_t flags = (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ? attr->flags : 0;
  if ((attr->wc_flags & ~uint64_t{IBV_WC_STANDARD_FLAGS}) != 0 ||
      (attr->comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ||
      (flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0) {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  ibv_cq* cq = create_cq(context, static_cast<int>(attr->cqe), attr->cq_context, attr->channel,
                         static_cast<int>(attr->comp_vector));
  if (cq == nullptr) return nullptr;
  ibv_cq_ex& handle = static_cast<Cq*>(cq)->extended();
  handle.start_poll = start_batch;
  handle.next_poll = next_completion;
  handle.end_poll = [](ibv_cq_ex* ended) { queue_of(ended).batch_lock.unlock(); };
  handle.read_opcode = read_field<ibv_wc_opcode, &ibv_wc::opcode>;
  handle.read_vendor_err = read_field<uint32_t, &ibv_wc::vendor_err>;
  handle.read_byte_len = read_field<uint32_t, &ibv_wc::byte_len>;
  handle.read_imm_data = [](ibv_cq_ex* read) { return queue_of(read).current.imm_data; };
  handle.read_qp_num = read_field<uint32_t, &ibv_wc::qp_num>;
  handle.read_src_qp = read_field<uint32_t, &ibv_wc::src_qp>;
  handle.read_wc_flags = read_field<unsigned, &ibv_wc::wc_flags>;
  handle.read_slid = read_field<uint32_t, &ibv_wc::slid>;
  handle.read_sl = read_field<uint8_t, &ibv_wc::sl>;
  handle.read_dlid_path_bits = read_field<uint8_t, &ibv_wc::dlid_path_bits>;
  return &handle;
}

}  // namespace weft::softverbs
