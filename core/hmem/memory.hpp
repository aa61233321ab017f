#pragma once

#include "core/hmem/idle_cache.hpp"
#include "core/hmem/region.hpp"

namespace weft::hmem {

// The device memory of a domain that has FI_HMEM: it tells which buffers are such, and keeps their
// regions. The provider adds the NIC's side. Any thread may call it.
class Memory {
 public:
  // Whether the application has agreed to FI_MR_HMEM, so that a buffer without a descriptor is the
  // host's.
  bool needs_descriptors() const noexcept { return needs_descriptors_; }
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
  virtual void flush_targets() = 0;

 protected:
  explicit Memory(bool needs_descriptors) noexcept : needs_descriptors_(needs_descriptors) {}
  ~Memory() = default;

  // Null unless it stands for device memory.
  virtual std::shared_ptr<Region> region_of(const void* descriptor) const noexcept = 0;
  virtual std::shared_ptr<Region> make_region(Origin origin) = 0;
  // Asks for calls of sweep(), ten times a second and until that returns false.
  virtual void start_sweeping() = 0;
  bool sweep(unsigned most_age = 10) noexcept;

 private:
  // Another process's allocation.
  struct Import {
    Import(const Gpu& on, void* at) noexcept : gpu(on), start(at) {}
    Import(const Import&) = delete;
    ~Import();

    Gpu gpu;
    void* start;
    size_t size = 0;
  };

  std::shared_ptr<Region> find_unregistered(const iovec& buffer, const Allocation& first);
  std::shared_ptr<Import> open_import(const Gpu& gpu, const Share& share);

  bool needs_descriptors_;
  Stages stages_;
  IdleCache<void*, Region> unregistered_;
  IdleCache<std::pair<uint64_t, IpcHandle>, Import> imports_;
};

}  // namespace weft::hmem
