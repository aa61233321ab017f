#pragma once

#include "core/access.hpp"
#include "core/hmem/memory.hpp"
#include "util/status.hpp"

namespace weft::hmem {

// Those of an operation's buffers that are in device memory, and its way to their bytes. The calls
// take the operation's own lists, in which host and device buffers may be mixed.
//
// A failure is logged and kept in status(). After it, the calls do nothing and give false.
class Buffers {
 public:
  Buffers(Memory& memory, Means means) noexcept : memory_(memory), means_(means) {}

  // Adds those of a list that are device memory to `found`, which is made for the first. Throws if
  // one is bad, or out of reach by these means.
  static void collect(std::unique_ptr<Buffers>& found, Memory& memory, Means means, Iovs list,
                      void* const* descriptors);
  // For an operation on a part of the same buffers.
  std::unique_ptr<Buffers> clone() const;

  Means means() const noexcept { return means_; }
  Status status() const noexcept { return status_; }
  // Null for host memory.
  Region* region_of(const iovec& part) const noexcept;

  // These copy the list's first bytes, or all of them, before they return.
  bool read(Iovs list, size_t size, std::byte* to) noexcept;
  bool read(Iovs list, std::vector<std::byte>& to) noexcept;
  // The stages of a pipeline, for a list whose first `total` bytes are gone through in order. The
  // first gives up to Stage::kSize of them, which last until the next call, and has the device
  // fetch what follows meanwhile. The second may leave its data in a stage.
  bool view(Iovs list, size_t total, size_t offset, size_t size, SmallVector<iovec>& host) noexcept;
  bool write(Iovs list, size_t offset, Bytes data) noexcept;
  // Ends a pipeline: what was written is on the device, and the stages are given back.
  bool settle() noexcept;
  // The same, for an operation that will go through its list again.
  void start_over() noexcept { settle(), written_ = 0; }
  // For an operation that has put `size` bytes into the list, by write() or through a NIC. They are
  // visible on the device afterwards.
  bool make_visible(Iovs list, size_t size) noexcept;

  // For a transfer of one part between two processes' device memory, by their runtime.
  bool can_share(Iovs list, size_t size) const noexcept;
  std::optional<Share> share(Iovs list, size_t offset, size_t size) noexcept;
  // False, with no failure, if the share cannot be used.
  bool copy_from(Bytes share, Iovs list, size_t offset, size_t size) noexcept;

 private:
  struct Part {
    iovec range;
    std::shared_ptr<Region> region;
  };
  // The bytes of the list that a stage has.
  struct Window {
    Stages::Lease stage;
    size_t offset = 0;
    size_t size = 0;
  };

  template <class Fn>
  bool unless_failed(Fn step) noexcept;
  Stage& stage_of(Window& window);
  void start_copy(Window& window, Iovs list, Way way);
  Window& fetch(Iovs list, size_t total, size_t index);
  void push_out();

  Memory& memory_;
  Means means_;
  Status status_ = Status::kOk;
  std::vector<Part> parts_;
  std::array<Window, 2> windows_;
  SmallVector<iovec> filling_;  // the list that the first window is being filled for
  size_t written_ = 0;
};

}  // namespace weft::hmem
