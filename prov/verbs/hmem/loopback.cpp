#include "prov/verbs/hmem/loopback.hpp"

#include "prov/verbs/by_hand.hpp"
#include "util/backoff.hpp"

namespace weft::verbs {
namespace {

// On RoCE an address has a GID for each version of the protocol, and the latest comes last.
ibv_global_route route_to_self(const Interface& port) {
  const Device& device = *port.device;
  const Bytes host = port.address.host();
  ibv_global_route route{.hop_limit = 1};
  for (int index = 0; index < std::min(device.link.gid_tbl_len, 256); ++index) {
    ibv_gid gid{};
    if (device.api.query_gid(device.context, device.port, index, &gid) != 0) continue;
    if (index != 0 && !std::ranges::equal(bytes_of(gid).last(host.size()), host)) continue;
    route.dgid = gid;
    route.sgid_index = static_cast<uint8_t>(index);
  }
  return route;
}

ibv_qp_attr loopback_path(const Interface& port) {
  const Device& device = *port.device;
  const bool is_global = device.link.link_layer == IBV_LINK_LAYER_ETHERNET ||
                         (device.link.flags & IBV_QPF_GRH_REQUIRED) != 0;
  return {.path_mtu = device.link.active_mtu,
          .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
          .ah_attr = {.grh = is_global ? route_to_self(port) : ibv_global_route{},
                      .dlid = device.link.lid,
                      .is_global = is_global,
                      .port_num = device.port},
          .max_rd_atomic = 1,
          .max_dest_rd_atomic = 1,
          .min_rnr_timer = 1,
          .port_num = device.port,
          .timeout = 14,
          .retry_cnt = 3};
}

}  // namespace

Loopback::Loopback(const Interface& port, ibv_pd* pd) : device_(*port.device) {
  constexpr int kRights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  far_region_ =
      own(device_.api.reg_mr(far_pd_.get(), far_memory_.data(), far_memory_.size(), kRights),
          device_.api.dereg_mr, "ibv_reg_mr");
  near_region_ = own(device_.api.reg_mr(pd, near_byte_.data(), 1, IBV_ACCESS_LOCAL_WRITE),
                     device_.api.dereg_mr, "ibv_reg_mr");
  far_ = make_qp(far_pd_.get());
  near_ = make_qp(pd);
  const ibv_qp_attr path = loopback_path(port);
  connect_by_hand(device_, *far_, *near_, path);
  connect_by_hand(device_, *near_, *far_, path);
}

// With sq_sig_all, mlx5 would leave a short read in its completion, for the CPU to copy.
Handle<ibv_qp> Loopback::make_qp(ibv_pd* pd) const {
  ibv_qp_init_attr attr{
      .send_cq = cq_.get(), .recv_cq = cq_.get(), .cap = {4, 1, 1, 1}, .qp_type = IBV_QPT_RC};
  return own(device_.api.create_qp(pd, &attr), device_.api.destroy_qp, "ibv_create_qp");
}

bool Loopback::copy(std::byte* host, const iovec& part, uint32_t key, hmem::Way way) noexcept {
  for (size_t done = 0; done < part.iov_len; done += kLargestCopy) {
    std::byte* const address = static_cast<std::byte*>(part.iov_base) + done;
    const auto size = static_cast<uint32_t>(std::min(part.iov_len - done, kLargestCopy));
    const ibv_sge near{reinterpret_cast<uintptr_t>(address), size, key};
    if (way == hmem::Way::kToHost) {
      if (!post(IBV_WR_RDMA_WRITE, near, 0, 0) || !confirm()) return false;
      copy_bytes(host + done, far_memory_.data(), size);
    } else {
      copy_bytes(far_memory_.data(), host + done, size);
      if (!post(IBV_WR_RDMA_READ, near, 0, 0) || !flush(address, key)) return false;
    }
  }
  return true;
}

// On PCIe a read does not pass earlier writes, and this has the NIC read the device.
bool Loopback::flush(void* address, uint32_t key) noexcept {
  return post(IBV_WR_RDMA_WRITE, {reinterpret_cast<uintptr_t>(address), 1, key}, kLargestCopy,
              IBV_SEND_FENCE | IBV_SEND_SIGNALED) &&
         wait();
}

// A write's own completion does not show that it is in memory.
bool Loopback::confirm() noexcept {
  return post(IBV_WR_RDMA_READ,
              {reinterpret_cast<uintptr_t>(near_byte_.data()), 1, near_region_->lkey}, 0,
              IBV_SEND_SIGNALED) &&
         wait();
}

bool Loopback::post(ibv_wr_opcode opcode, ibv_sge near, size_t far_offset,
                    unsigned flags) noexcept {
  ibv_send_wr request{.sg_list = &near, .num_sge = 1, .opcode = opcode, .send_flags = flags};
  request.wr.rdma = {reinterpret_cast<uintptr_t>(far_memory_.data()) + far_offset,
                     far_region_->rkey};
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(near_.get(), &request, &refused) == 0;
}

bool Loopback::wait() noexcept {
  constexpr std::chrono::seconds kLongestWait{10};
  ibv_wc completion{};
  int count = 0;
  poll_until(Deadline(kLongestWait),
             [&] { return (count = ibv_poll_cq(cq_.get(), 1, &completion)) != 0; });
  return count == 1 && completion.status == IBV_WC_SUCCESS;
}

}  // namespace weft::verbs
