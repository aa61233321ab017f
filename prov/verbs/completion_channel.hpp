#pragma once

#include <fcntl.h>

#include "prov/verbs/device.hpp"

namespace weft::verbs {

// The descriptor that a device makes readable when an armed CQ gets an entry.
class CompletionChannel {
 public:
  explicit CompletionChannel(const Device& device)
      : api_(device.api),
        handle_(own(api_.create_comp_channel(device.context), api_.destroy_comp_channel,
                    "ibv_create_comp_channel")) {
    if (fcntl(fd(), F_SETFL, O_NONBLOCK) != 0) throw_errno(errno, "fcntl");
  }

  ibv_comp_channel* get() const noexcept { return handle_.get(); }
  int fd() const noexcept { return handle_->fd; }

  void clear() noexcept {
    ibv_cq* cq = nullptr;
    void* unused = nullptr;
    while (api_.get_cq_event(get(), &cq, &unused) == 0) api_.ack_cq_events(cq, 1);
    if (errno != EIO) return;
    // That of a removed device stays readable, and would keep every sleeper awake.
    const Fd quiet(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (quiet) dup3(quiet.get(), fd(), O_CLOEXEC);
  }

 private:
  const Api& api_;
  Handle<ibv_comp_channel> handle_;
};

}  // namespace weft::verbs
