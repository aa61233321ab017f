#pragma once

#include <vector>

#include "prov/verbs/device.hpp"

namespace weft::verbs {

// A type 2 memory window. Destroying it invalidates its key, whatever state it is in.
class Window {
 public:
  Window() = default;
  // The window is empty if the device has run out of them.
  explicit Window(ibv_pd* pd) noexcept
      : handle_(ibv_alloc_mw(pd, IBV_MW_TYPE_2), {ibv_dealloc_mw}) {}

  explicit operator bool() const noexcept { return handle_ != nullptr; }
  uint32_t key() const noexcept { return handle_->rkey; }
  // Only 8 bits of a key change, so after this many binds the next would repeat one.
  bool worn_out() const noexcept { return binds_ == UINT8_MAX; }

  // Lets the peer read the buffer, under a fresh key. `post` takes the request.
  template <class Post>
  auto bind(ibv_mr* region, const iovec& buffer, Post post) noexcept {
    ibv_send_wr request{.opcode = IBV_WR_BIND_MW};
    request.bind_mw = {handle_.get(),
                       ibv_inc_rkey(key()),
                       {region, reinterpret_cast<uintptr_t>(buffer.iov_base), buffer.iov_len,
                        IBV_ACCESS_REMOTE_READ}};
    const auto result = post(request);
    handle_->rkey = request.bind_mw.rkey;
    ++binds_;
    return result;
  }

  ibv_send_wr invalidation() const noexcept {
    ibv_send_wr request{.opcode = IBV_WR_LOCAL_INV};
    request.invalidate_rkey = key();
    return request;
  }

 private:
  Handle<ibv_mw> handle_;
  uint8_t binds_ = 0;
};

// Windows that are bound to nothing.
class WindowPool {
 public:
  explicit WindowPool(ibv_pd* pd) : pd_(pd) { free_.reserve(kMaxFree); }

  Window take() noexcept {
    if (free_.empty()) return Window(pd_);
    Window window = std::move(free_.back());
    free_.pop_back();
    return window;
  }

  // The window's invalidation must have completed.
  void give(Window window) noexcept {
    if (!window.worn_out() && free_.size() < kMaxFree) free_.push_back(std::move(window));
  }

 private:
  static constexpr size_t kMaxFree = 256;

  ibv_pd* pd_;
  std::vector<Window> free_;
};

enum class WindowSupport : uint8_t {
  kNone,
  kLocal,  // they work, but a completion may not say that its message invalidated one
  kRemote,
};

// Tries windows on a pair of queue pairs that are connected to each other, once in a process for
// each device. `model` is any connected queue pair of the device, and shows a source that works.
WindowSupport probe_windows(const Device& device, ibv_qp* model) noexcept;

}  // namespace weft::verbs
