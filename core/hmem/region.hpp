#pragma once

#include "core/hmem/stages.hpp"

namespace weft::hmem {

// What an endpoint's options allow to touch device memory.
enum class Means : uint8_t { kAny, kRuntime, kNic };

enum class Way : uint8_t { kToHost, kToDevice };

// A place in an allocation, for another process on the host. It travels in packets. The process
// that is given one only reads through it, so that nothing is written behind its owner's back.
struct Share {
  // Of bytes that the other process may be changing. If there are too few, it is of no use.
  static Share of(Bytes bytes) noexcept {
    Share share{};
    copy_bytes(&share, bytes.data(), std::min(bytes.size(), sizeof share));
    return read_once(share);
  }

  uint64_t iface;
  uint64_t allocation_id;  // ROCr may give a later allocation the same handle
  uint64_t allocation_size;
  uint64_t offset;
  IpcHandle handle;
};

// What is known of a range of device memory when it becomes a region.
struct Origin {
  iovec range;
  fi_hmem_iface iface;
  std::optional<Allocation> allocation{};  // not looked up yet, if the application gave a dmabuf
  Dmabuf dmabuf{};
  bool is_registered = false;  // by the application
};

// A range of device memory that a domain knows. Its runtime copies it, or the NIC, whose side the
// provider adds. Any thread may call it.
class Region {
 public:
  explicit Region(Origin origin) noexcept : origin_(std::move(origin)) {}
  virtual ~Region() = default;

  const iovec& range() const noexcept { return origin_.range; }
  fi_hmem_iface iface() const noexcept { return origin_.iface; }
  // Null if no runtime knows it.
  const Allocation* allocation();

  // Copies between a part of it and a place in the stage. That has ended after stage.wait().
  void copy(Stage& stage, std::byte* host, const iovec& part, Way way, Means means);
  // Nothing if its runtime cannot share it.
  std::optional<Share> share(const iovec& part);

  virtual bool is_reached_by_nic() = 0;
  // Makes what a NIC has written visible on the device, or throws.
  virtual void flush(Means means) = 0;

 protected:
  // Whether the NIC is the quicker way to copy this much.
  virtual bool prefers_nic(size_t size) = 0;
  // False if the NIC cannot. If it `must`, this may wait for a port to come back.
  virtual bool copy_by_nic(std::byte* host, const iovec& part, Way way, bool must) = 0;

  Origin origin_;

 private:
  std::once_flag looked_up_;
  std::once_flag exported_;
  std::optional<IpcHandle> handle_;
};

}  // namespace weft::hmem
