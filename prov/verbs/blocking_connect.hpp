#pragma once

#include <pthread.h>

#include <vector>

#include "prov/verbs/cm_service.hpp"

namespace weft::verbs {

// Soft-iWARP connects its socket within rdma_connect, which a silent host holds up for minutes. So
// that call gets a thread of its own, and its failure reaches the id's handler as an event. Make
// and destroy it under the CmService's mutex. Destroying it interrupts the call.
class BlockingConnect final : private Watcher {
 public:
  BlockingConnect(CmService& cm, const Api& api, rdma_cm_id& id, const rdma_conn_param& param);
  BlockingConnect(const BlockingConnect&) = delete;
  BlockingConnect& operator=(const BlockingConnect&) = delete;
  ~BlockingConnect();

 private:
  static void* run(void* self);
  void on_readable() override;
  void join() noexcept;

  CmService& cm_;
  const Api& api_;
  rdma_cm_id& id_;
  rdma_conn_param param_;
  std::vector<std::byte> data_;
  int error_ = 0;
  std::optional<Signal> ended_{std::in_place};  // until the thread has been joined
  pthread_t thread_{};
};

}  // namespace weft::verbs
