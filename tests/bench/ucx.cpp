// UCX's tagged messages, called as its own benchmark calls them: one thread, with callbacks.

#include <ucp/api/ucp.h>

#include "tests/bench/loops.hpp"

namespace weft::bench {
namespace {

constexpr ucp_tag_t kTag = 1;

void check(ucs_status_t status) { insist(status == UCS_OK, ucs_status_string(status)); }

// The process ends with it, so it closes nothing.
class Ucx {
 public:
  struct Shared {};

  Ucx(const Shared& /*none*/, const Line& line) {
    ucp_context_h context = nullptr;
    const ucp_params_t wanted{.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    check(ucp_init(&wanted, nullptr, &context));
    const ucp_worker_params_t one_thread{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                         .thread_mode = UCS_THREAD_MODE_SINGLE};
    check(ucp_worker_create(context, &one_thread, &worker_));

    ucp_worker_attr_t own{.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    check(ucp_worker_query(worker_, &own));
    const std::string theirs =
        line.exchange({reinterpret_cast<const char*>(own.address), own.address_length});
    const ucp_ep_params_t peer{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                               .address = reinterpret_cast<const ucp_address_t*>(theirs.data())};
    check(ucp_ep_create(worker_, &peer, &ep_));

    sends_.cb.send = [](void* request, ucs_status_t status, void* self) {
      static_cast<Ucx*>(self)->on_end(request, status);
    };
    receives_.cb.recv = [](void* request, ucs_status_t status, const ucp_tag_recv_info_t* /*info*/,
                           void* self) { static_cast<Ucx*>(self)->on_end(request, status); };
  }

  void send(const char* data, size_t size) {
    count(ucp_tag_send_nbx(ep_, data, size, kTag, &sends_));
  }
  void receive(char* data, size_t size) {
    count(ucp_tag_recv_nbx(worker_, data, size, kTag, ~ucp_tag_t{0}, &receives_));
  }
  void drain() {
    while (outstanding_ != 0) ucp_worker_progress(worker_);
    check(error_);
  }

 private:
  void count(ucs_status_ptr_t request) {
    if (request == nullptr) return;
    if (UCS_PTR_IS_ERR(request)) check(UCS_PTR_STATUS(request));
    ++outstanding_;
  }
  void on_end(void* request, ucs_status_t status) {
    if (status != UCS_OK) error_ = status;
    --outstanding_;
    ucp_request_free(request);
  }

  ucp_worker_h worker_ = nullptr;
  ucp_ep_h ep_ = nullptr;
  ucp_request_param_t sends_{
      .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA, .user_data = this};
  ucp_request_param_t receives_ = sends_;
  size_t outstanding_ = 0;
  ucs_status_t error_ = UCS_OK;
};

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) {
  return weft::bench::run<weft::bench::Ucx>({argv + 1, argv + argc});
}
