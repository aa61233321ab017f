#include "prov/verbs/blocking_connect.hpp"

#include "core/log.hpp"

namespace weft::verbs {

// Only the connection thread connects, so the new thread too has every signal blocked.
BlockingConnect::BlockingConnect(CmService& cm, const Api& api, rdma_cm_id& id,
                                 const rdma_conn_param& param)
    : cm_(cm), api_(api), id_(id), param_(param), data_(param.private_data_len) {
  copy_bytes(data_.data(), param.private_data, data_.size());
  param_.private_data = data_.data();
  cm_.watchers().watch(ended_->fd(), *this);
  if (const int error = pthread_create(&thread_, nullptr, run, this)) {
    cm_.watchers().unwatch(ended_->fd());
    throw_errno(error, "pthread_create");
  }
}

BlockingConnect::~BlockingConnect() {
  if (!ended_) return;
  pthread_cancel(thread_);
  join();
}

// It may be cancelled, and so owns nothing.
void* BlockingConnect::run(void* self) {
  auto& call = *static_cast<BlockingConnect*>(self);
  const int error = call.api_.connect(&call.id_, &call.param_) == 0 ? 0 : errno;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  call.error_ = error;
  call.ended_->raise();
  return nullptr;
}

void BlockingConnect::join() noexcept {
  int before = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
  pthread_join(thread_, nullptr);
  pthread_setcancelstate(before, nullptr);
  cm_.watchers().unwatch(ended_->fd());
  ended_.reset();
}

void BlockingConnect::on_readable() {
  if (eventfd_t count = 0; eventfd_read(ended_->fd(), &count) != 0) return;
  join();
  if (error_ == 0) return;
  const bool refused = error_ == ECONNREFUSED;
  const CmEvent event{.api = api_,
                      .id = &id_,
                      .type = refused                ? RDMA_CM_EVENT_REJECTED
                              : error_ == EADDRINUSE ? RDMA_CM_EVENT_CONNECT_ERROR
                                                     : RDMA_CM_EVENT_UNREACHABLE,
                      .status = refused ? CmEvent::kNoListener : -error_};
  static_cast<void>(attempt([&] { static_cast<CmHandler*>(event.id->context)->on_event(event); }));
}

}  // namespace weft::verbs
