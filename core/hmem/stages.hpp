#pragma once

#include <mutex>
#include <vector>

#include "core/hmem/runtime.hpp"

namespace weft::hmem {

// Pinned host memory through which device memory is copied, with a queue on each GPU that it meets.
class Stage {
 public:
  static constexpr size_t kSize = 256 << 10;

  Stage() = default;
  ~Stage();

  std::byte* data() const noexcept { return memory_.data(); }
  // The copy may not have begun until wait().
  void start_copy(const Gpu& gpu, void* to, const void* from, size_t size);
  void wait();

 private:
  struct OnGpu {
    Gpu gpu;
    std::unique_ptr<Queue> queue;
    bool has_pinned = false;
    bool is_busy = false;
  };

  Mapping memory_{kSize};
  std::vector<OnGpu> gpus_;
};

// A domain's stages. Any thread may take one.
class Stages {
 public:
  // A stage goes back only when its copies have ended.
  struct GiveBack {
    void operator()(Stage* stage) const noexcept;
    Stages* to;
  };
  using Lease = std::unique_ptr<Stage, GiveBack>;

  Stages() { spare_.reserve(kMostSpare); }
  Lease take();

 private:
  static constexpr size_t kMostSpare = 32;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Stage>> spare_;
};

}  // namespace weft::hmem
