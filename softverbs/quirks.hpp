#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>

#include "softverbs/limits.hpp"

// What the profile's driver does to a program's requests and completions on their way.
namespace weft::softverbs {

// The requests of one call, as the device gets them.
class QuirkyPost {
 public:
  // Returns the errno of a refusal, or else sets request().
  int translate(const ibv_send_wr& given) noexcept;
  ibv_send_wr& request() noexcept { return request_; }
  // Whether the last request will end its connection.
  bool is_fatal() const noexcept { return fatal_; }

 private:
  void garble_inline_data() noexcept;

  ibv_send_wr request_{};
  ibv_sge element_{};
  ibv_sge earlier_element_{};
  bool fatal_ = false;
  std::array<std::byte, kMaxInline + 16 * kMaxSges> data_{};
};

// For a successful receive.
void apply_quirks(ibv_wc& completion) noexcept;

// These take as long as a NIC's firmware would.
void pay_for_registering(size_t size) noexcept;
void pay_for_deregistering() noexcept;

// What mlx5 would pin for each, or 0 under another profile. The first throws if the queue is too
// deep for its inline data.
size_t queue_bytes(const ibv_qp_init_attr& init);
size_t queue_bytes(const ibv_srq_attr& attr) noexcept;
size_t cq_bytes(size_t entries) noexcept;

}  // namespace weft::softverbs
