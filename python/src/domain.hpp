#pragma once

#include <rdma/fi_domain.h>

#include <optional>
#include <string>
#include <vector>

#include "buffer.hpp"
#include "resource.hpp"

namespace weft::python {

using Info = std::unique_ptr<fi_info, decltype(&fi_freeinfo)>;

// Best first.
std::vector<std::string> device_names();

class Domain final : public Resource {
 public:
  Domain(const std::optional<std::string>& device, const std::optional<std::string>& host,
         bool gpu);

  fi_info& info() const noexcept { return *info_; }
  std::string address() const {
    return {static_cast<const char*>(info_->src_addr), info_->src_addrlen};
  }
  // For an endpoint at this address, which may be at any of the device's hosts.
  Info info_at(const std::string& address) const;
  bool takes_gpu_memory() const noexcept { return (info_->caps & FI_HMEM) != 0; }
  fid_fabric* fabric() const noexcept { return fabric_.get(); }
  fid_domain* get() const noexcept { return domain_.get(); }

 private:
  void close_fids() noexcept override;

  Info info_;
  Fid<fid_fabric> fabric_;
  Fid<fid_domain> domain_;
};

// What a peer needs to reach a region: the fields of weft.RegionHandle.
struct Remote {
  uint64_t address;
  uint64_t key;
  uint64_t size;
  bool writable;
};

class Region final : public Resource {
 public:
  Region(const Domain& domain, py::handle buffer);

  Remote remote() const noexcept;
  int traverse(visitproc visit, void* arg) const override { return buffer_.traverse(visit, arg); }

 private:
  void close_fids() noexcept override { region_.reset(); }
  void release_buffers() noexcept override { buffer_.release(); }

  Buffer buffer_;
  Fid<fid_mr> region_;
};

}  // namespace weft::python
