#pragma once

#include "core/hmem/idle_cache.hpp"
#include "core/hmem/region.hpp"

namespace weft::hmem {

// The device memory of a domain that has FI_HMEM: it tells which buffers are such, and keeps their
// regions. The provider adds the NIC's side. Any thread may call it.
class Memory {
 public:
  enum class Descriptors : uint8_t {
    kIgnored,   // the application may pass anything
    kOptional,  // each is null or valid
    kNeeded,    // by FI_MR_HMEM, so that a buffer without one is the host's
  };

  bool needs_descriptors() const noexcept { return descriptors_ == Descriptors::kNeeded; }
  bool ignores_descriptors() const noexcept { return descriptors_ == Descriptors::kIgnored; }
  Stages& stages() noexcept { return stages_; }

  // The region of a buffer that is not empty, or null for host memory.
  std::shared_ptr<Region> find(const iovec& buffer, const void* descriptor);
  // The same for fi_mr_regattr, and for that with FI_MR_DMABUF.
  std::shared_ptr<Region> add(const iovec& buffer, fi_hmem_iface iface, uint64_t flags);
  std::shared_ptr<Region> add(const iovec& buffer, fi_hmem_iface iface, int dmabuf,
                              uint64_t offset);

  // Copies another process's memory into a part of a region. False, with nothing copied, if the
  // share cannot be used.
  bool copy_shared(Region& region, const iovec& part, const Share& share);

  // Whether the domain's NIC can reach device memory at all.
  virtual bool has_direct_path() const noexcept = 0;
  // Makes what peers have written through a NIC visible on the devices.
  virtual void flush_targets(Means means) = 0;

 protected:
  explicit Memory(Descriptors descriptors) noexcept : descriptors_(descriptors) {}
  ~Memory() = default;

  // Null unless it stands for device memory.
  virtual std::shared_ptr<Region> region_of(const void* descriptor) const noexcept = 0;
  virtual std::shared_ptr<Region> make_region(Origin origin) = 0;
  // Asks for calls of sweep(), ten times a second and until that returns false.
  virtual void start_sweeping() = 0;
  bool sweep(std::chrono::seconds idle) noexcept;

 private:
  // Another process's allocation.
  struct Import {
    Import(const Gpu& on, void* at) noexcept : gpu(on), start(at) {}
    Import(const Import&) = delete;
    ~Import();

    Gpu gpu;
    void* start;
    size_t size = 0;
    uint64_t allocation_id = 0;
  };

  std::shared_ptr<Region> find_unregistered(const iovec& buffer, const Allocation& first);
  std::shared_ptr<Import> open_import(const Gpu& gpu, const Share& share);

  Descriptors descriptors_;
  Stages stages_;
  IdleCache<void*, Region> unregistered_;
  IdleCache<std::pair<uint64_t, IpcHandle>, Import> imports_;
};

}  // namespace weft::hmem
