#pragma once

#include <rdma/fi_domain.h>

#include "core/eq.hpp"
#include "core/hmem/memory.hpp"
#include "core/progress_thread.hpp"
#include "core/regions.hpp"

namespace weft {

// What queues, counters and endpoints need of their domain, whatever its devices are.
class DomainBase : public Object<fid_domain> {
 public:
  uint32_t api_version() const noexcept { return api_version_; }
  LockKind lock_kind() const noexcept { return lock_kind_; }
  uint32_t traffic_class() const noexcept { return traffic_class_; }
  // The endpoint type in the info that opened the domain. It decides the kind of the domain's
  // shared contexts and atomics.
  fi_ep_type endpoint_type() const noexcept { return endpoint_type_; }
  Regions& regions() noexcept { return regions_; }

  ProgressSet& sources() noexcept { return sources_; }
  // These change the progress set, and notify the progress thread.
  void add_source(ProgressSource& source);
  void remove_source(ProgressSource& source) noexcept;

  // Null unless the domain has FI_HMEM.
  virtual hmem::Memory* device_memory() const noexcept = 0;
  virtual const std::string& name() const noexcept = 0;
  // The text for the prov_errno of an error entry.
  virtual const char* describe_device_error(int error) const noexcept = 0;
  // Returns the limits of an endpoint of this type, or null if the domain does not support the
  // type.
  virtual Info offer(fi_ep_type type) const = 0;
  // The Progress of shared contexts, and of the endpoints that are bound to them.
  virtual Progress& shared_progress() noexcept = 0;
  // Reports the port's events to the EQ until the result is destroyed.
  virtual std::unique_ptr<Attachment> watch_port(Eq& eq, struct fid& about) = 0;

 protected:
  DomainBase(const fi_info& info, uint32_t api_version, LockKind lock, fi_ops& common_ops,
             void* context);
  ~DomainBase() = default;

 private:
  uint32_t api_version_;
  LockKind lock_kind_;
  uint32_t traffic_class_;
  fi_ep_type endpoint_type_;
  Regions regions_;
  ProgressSet sources_;
  std::optional<ProgressThread> thread_;
};

}  // namespace weft
