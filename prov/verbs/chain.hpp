#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <utility>

#include "prov/verbs/device.hpp"
#include "util/bytes.hpp"

namespace weft::verbs {

// Copies of work requests that will be posted in one call, and so ring the device's doorbell once.
class Chain {
 public:
  static constexpr size_t kLength = 16;

  // Whether the request can wait here. A driver reads a window's key when the bind is posted.
  static bool takes(const ibv_send_wr& request) noexcept {
    if (request.opcode == IBV_WR_BIND_MW) return false;
    if ((request.send_flags & IBV_SEND_INLINE) == 0) return request.num_sge <= 1;
    size_t size = 0;
    for (const ibv_sge& sge : sges_of(request)) size += sge.length;
    return size <= Device::kMostInline;
  }

  bool full() const noexcept { return count_ == kLength; }

  void add(const ibv_send_wr& request) noexcept {
    Link& link = links_[count_];
    link.request = request;
    link.request.next = nullptr;
    link.request.sg_list = &link.sge;
    if (count_++ != 0) links_[count_ - 2].request.next = &link.request;
    if (request.num_sge == 0) return;
    link.request.num_sge = 1;
    link.sge = *request.sg_list;
    if ((request.send_flags & IBV_SEND_INLINE) == 0) return;
    link.sge.addr = reinterpret_cast<uintptr_t>(link.data.data());
    link.sge.length = 0;
    for (const ibv_sge& sge : sges_of(request)) {
      copy_bytes(&link.data[link.sge.length], reinterpret_cast<const void*>(sge.addr), sge.length);
      link.sge.length += sge.length;
    }
  }

  // Empties it, and returns its requests followed by `last`. They are good until the next add().
  ibv_send_wr* take(ibv_send_wr* last) noexcept {
    if (count_ == 0) return last;
    links_[std::exchange(count_, 0) - 1].request.next = last;
    return &links_[0].request;
  }

 private:
  struct Link {
    ibv_send_wr request;
    ibv_sge sge;
    std::array<std::byte, Device::kMostInline> data;
  };

  static std::span<const ibv_sge> sges_of(const ibv_send_wr& request) noexcept {
    return {request.sg_list, static_cast<size_t>(request.num_sge)};
  }

  size_t count_ = 0;
  std::array<Link, kLength> links_;
};

}  // namespace weft::verbs
