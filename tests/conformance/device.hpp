#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tests/conformance/differences.hpp"
#include "tests/support/catch.hpp"

namespace weft::conformance {

inline constexpr uint8_t kPort = 1;
inline constexpr int kRemoteAccess =
    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr int kFullAccess = IBV_ACCESS_LOCAL_WRITE | kRemoteAccess;

// How long to wait for what must happen, and to watch for what must not.
inline constexpr std::chrono::milliseconds kDeadline{10'000};
inline constexpr std::chrono::milliseconds kQuietPeriod{100};

bool eventually(const std::function<bool()>& condition,
                std::chrono::milliseconds limit = kDeadline);
bool readable(int fd);

template <class T>
using Owned = std::unique_ptr<T, int (*)(T*)>;

// Fails the test if the call that should have made `object` did not.
template <class T>
Owned<T> own(T* object, int (*destroy)(T*)) {
  const int error = errno;
  if (object == nullptr) FAIL("cannot create a verbs object: errno " << error);
  return {object, destroy};
}

// The first device listed, with a protection domain.
class Device {
 public:
  Device();

  ibv_context* context() const { return context_.get(); }
  ibv_pd* pd() const { return pd_.get(); }
  ibv_device_attr limits() const;
  ibv_port_attr port() const;
  ibv_ah_attr address() const;

  Owned<ibv_cq> create_cq(int entries = 256, ibv_comp_channel* channel = nullptr) const;

  // Whether an RC queue pair can be created.
  bool accepts(const ibv_qp_cap& cap) const;

  // Whether the event comes for that QP, CQ or SRQ. Acknowledges and discards all others.
  bool raises(ibv_event_type type, const void* object,
              std::chrono::milliseconds limit = kDeadline) const;

  template <class T>
  T expected(Difference<T> difference) const {
    if (is_soft_iwarp()) return difference.soft_iwarp;
    return is_soft_roce() ? difference.soft_roce : difference.hardware;
  }

  // How long to wait for something that only some devices do.
  std::chrono::milliseconds patience(Behaviour behaviour) const {
    return expected(behaviour) ? kDeadline : kQuietPeriod;
  }

  bool is_soft_iwarp() const;

 private:
  bool is_soft_roce() const;

  Owned<ibv_context> context_;
  Owned<ibv_pd> pd_;
};

// A registered buffer that starts as zeros.
class Memory {
 public:
  static constexpr uint32_t kSize = 64 * 1024;

  explicit Memory(ibv_pd* pd, int access = kFullAccess);

  ibv_mr* mr() const { return mr_.get(); }
  uint32_t rkey() const { return mr_->rkey; }
  uint64_t address(size_t offset = 0) const;
  ibv_sge span(size_t offset, uint32_t length) const;

  // Returns the span that now holds `text`.
  ibv_sge put(std::string_view text, size_t offset = 0);
  std::string text(size_t offset, size_t length) const;
  uint64_t& word(size_t index) { return words_[index]; }
  bool untouched() const;

 private:
  std::vector<uint64_t> words_;
  Owned<ibv_mr> mr_;
};

// Text whose period divides no packet size.
std::string pattern(size_t length);

}  // namespace weft::conformance
