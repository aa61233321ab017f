// Devices claim windows that they cannot bind, and Soft-RoCE does not flag a remote invalidation.

#include <optional>

#include "core/job_report.hpp"
#include "core/log.hpp"
#include "prov/verbs/by_hand.hpp"
#include "prov/verbs/memory/windows.hpp"
#include "util/backoff.hpp"

namespace weft::verbs {
namespace {

constexpr std::chrono::seconds kProbeTimeout{2};

void check_step(int error, const char* what) {
  if (error != 0) throw_errno(error, what);
}

// Copies the path of the model queue pair, and points it at our own port.
ibv_qp_attr path_to_self(const Device& device, ibv_qp* model) {
  ibv_qp_attr attr{};
  ibv_qp_init_attr unused{};
  check_step(device.api.query_qp(model, &attr, IBV_QP_AV | IBV_QP_PKEY_INDEX, &unused),
             "ibv_query_qp");
  ibv_qp_attr path{.path_mtu = IBV_MTU_256,
                   .ah_attr = attr.ah_attr,
                   .pkey_index = attr.pkey_index,
                   .min_rnr_timer = 1,
                   .port_num = device.port,
                   .timeout = 14,
                   .retry_cnt = 3,
                   .rnr_retry = 3};
  path.ah_attr.dlid = device.link.lid;
  path.ah_attr.port_num = device.port;
  ibv_global_route& route = path.ah_attr.grh;
  if (path.ah_attr.is_global != 0 &&
      device.api.query_gid(device.context, device.port, route.sgid_index, &route.dgid) != 0) {
    throw_errno(errno, "ibv_query_gid");
  }
  return path;
}

class WindowProbe {
 public:
  WindowProbe(const Device& device, ibv_qp* model) : device_(device) {
    const ibv_qp_attr path = path_to_self(device, model);
    connect_by_hand(device, *owner_, *peer_, path);
    connect_by_hand(device, *peer_, *owner_, path);
  }
  // A bound window can keep its queue pair from being destroyed, and a live one may still bind it.
  ~WindowProbe() {
    ibv_qp_attr attr{.qp_state = IBV_QPS_ERR};
    device_.api.modify_qp(owner_.get(), &attr, IBV_QP_STATE);
  }

  // No window is invalidated twice: on Soft-RoCE that brings the kernel down.
  WindowSupport run() {
    if (!window_ || !bind() || !complete(*owner_, window_.invalidation()))
      return WindowSupport::kNone;
    if (!bind()) return WindowSupport::kNone;
    ibv_recv_wr receive{.wr_id = 1};
    ibv_recv_wr* refused = nullptr;
    ibv_send_wr send{.opcode = IBV_WR_SEND_WITH_INV};
    send.invalidate_rkey = window_.key();
    if (ibv_post_recv(owner_.get(), &receive, &refused) != 0 || !post(*peer_, send))
      return WindowSupport::kLocal;
    const std::optional<ibv_wc> arrival = await(1);
    const bool flagged = arrival && (arrival->wc_flags & IBV_WC_WITH_INV) != 0 &&
                         arrival->invalidated_rkey == window_.key();
    return flagged ? WindowSupport::kRemote : WindowSupport::kLocal;
  }

 private:
  Handle<ibv_qp> make_qp() const {
    ibv_qp_init_attr attr{.send_cq = cq_.get(),
                          .recv_cq = cq_.get(),
                          .cap = {4, 1, 1, 1},
                          .qp_type = IBV_QPT_RC,
                          .sq_sig_all = 1};
    return own(device_.api.create_qp(pd_.get(), &attr), device_.api.destroy_qp, "ibv_create_qp");
  }

  static bool post(ibv_qp& qp, ibv_send_wr request) noexcept {
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(&qp, &request, &refused) == 0;
  }

  // Returns nothing if any request fails first.
  std::optional<ibv_wc> await(uint64_t id) const {
    ibv_wc completion{};
    const bool came = poll_until(Deadline(kProbeTimeout), [&] {
      return ibv_poll_cq(cq_.get(), 1, &completion) == 1 &&
             (completion.wr_id == id || completion.status != IBV_WC_SUCCESS);
    });
    return came && completion.status == IBV_WC_SUCCESS ? std::optional(completion) : std::nullopt;
  }

  bool complete(ibv_qp& qp, const ibv_send_wr& request) const {
    return post(qp, request) && await(0);
  }

  bool bind() {
    return window_.bind(region_.get(), {&word_, sizeof word_}, [this](const ibv_send_wr& request) {
      return post(*owner_, request);
    }) && await(0);
  }

  const Device& device_;
  uint64_t word_ = 0;
  Handle<ibv_pd> pd_ = device_.alloc_pd();
  Handle<ibv_cq> cq_ = device_.create_cq(16, nullptr);
  Handle<ibv_mr> region_ =
      own(device_.api.reg_mr(pd_.get(), &word_, sizeof word_,
                             IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | device_.paging_access()),
          device_.api.dereg_mr, "ibv_reg_mr");
  Handle<ibv_qp> owner_ = make_qp();
  Handle<ibv_qp> peer_ = make_qp();
  Window window_{pd_.get()};
};

// iWARP queue pairs cannot be connected by hand.
WindowSupport try_windows(const Device& device, ibv_qp* model) noexcept {
  constexpr unsigned kTypes = IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  if (device.iwarp || (device.limits.device_cap_flags & kTypes) == 0) return WindowSupport::kNone;
  try {
    if (const Handle<ibv_pd> pd = device.alloc_pd(); !Window(pd.get())) return WindowSupport::kNone;
    return WindowProbe(device, model).run();
  } catch (const std::exception& error) {
    Log().info("cannot try memory windows on %s: %s", device.name.c_str(), error.what());
    return WindowSupport::kNone;
  }
}

}  // namespace

// Two threads that both find no answer both try, which does no harm.
WindowSupport probe_windows(const Device& device, ibv_qp* model) noexcept {
  std::atomic<int>& known = device.probed->window_support;
  if (const int answer = known.load(std::memory_order_relaxed); answer >= 0)
    return static_cast<WindowSupport>(answer);
  const WindowSupport support = try_windows(device, model);
  if (support == WindowSupport::kNone) {
    job_report::add_slow_path(
        "%s has no memory windows, so each large message is copied or registered anew: "
        "where peers are trusted, set FI_WEFT_WINDOWS=0",
        device.name.c_str());
  } else {
    Log().info("%s has memory windows, invalidated %s", device.name.c_str(),
               support == WindowSupport::kLocal ? "locally" : "remotely");
  }
  known = static_cast<int>(support);
  return support;
}

}  // namespace weft::verbs
