#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <deque>
#include <mutex>
#include <vector>

#include "softverbs/limits.hpp"

// The extended CQ and queue pair interfaces, as layers over ibv_poll_cq and ibv_post_send.
namespace weft::softverbs {

// The requests between ibv_wr_start and ibv_wr_complete.
struct RequestBuilder {
  struct Request {
    ibv_send_wr wr;
    std::array<ibv_sge, kMaxSges> sges;
    std::vector<std::byte> inline_data;
  };

  std::mutex mutex;
  uint64_t operations = 0;  // those that the queue pair was created for
  int error = 0;
  std::deque<Request> requests;
  Request discarded{};  // takes the arguments of a request that could not be started
};

ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) noexcept;
ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr) noexcept;

}  // namespace weft::softverbs
