#include "prov/verbs/soft_iwarp.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

namespace weft::verbs {
namespace {

constinit decltype(ibv_context_ops::post_send) drivers_post_send = nullptr;

// The kernel writes to the connection's socket in the caller's thread, and raises SIGPIPE there if
// the peer has just closed it. A caller that blocks the signal keeps what is pending.
int post_send_without_sigpipe(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) noexcept {
  sigset_t sigpipe;
  sigset_t before;
  sigemptyset(&sigpipe);
  sigaddset(&sigpipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &sigpipe, &before);
  const int error = drivers_post_send(qp, request, refused);
  if (sigismember(&before, SIGPIPE) != 0) return error;
  constexpr timespec kNoWait{};
  syscall(SYS_rt_sigtimedwait, &sigpipe, nullptr, &kNoWait, _NSIG / 8);  // no cancellation point
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return error;
}

// Its library takes a queue that the kernel maps at offset 0x90000 for a failure, and the kernel
// always gives the lowest offset that is free. A CQ that is never destroyed covers that one.
void cover_unusable_offset(const Api& api, ibv_context* context) noexcept {
  constexpr int kEntries = 32768;
  api.create_cq(context, kEntries, nullptr, nullptr, 0);
}

}  // namespace

void prepare_soft_iwarp(const Api& api, ibv_context* context) noexcept {
  cover_unusable_offset(api, context);
  auto& post_send = context->ops.post_send;
  if (drivers_post_send == nullptr) drivers_post_send = post_send;
  post_send = post_send_without_sigpipe;
}

}  // namespace weft::verbs
