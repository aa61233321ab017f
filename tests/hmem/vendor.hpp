#pragma once

#include <rdma/fi_domain.h>

#include <memory>

#include "tests/hmem/stand_in.hpp"
#include "util/fd.hpp"

namespace weft::hmem_test {

// What an application does with its GPU. The calls throw if they fail.
class Vendor {
 public:
  static std::unique_ptr<Vendor> open(fi_hmem_iface iface);
  virtual ~Vendor() = default;

  virtual void* allocate(size_t size, bool is_managed) = 0;
  virtual void release(void* memory) = 0;
  virtual void copy(void* to, const void* from, size_t size) = 0;
  // Of a whole allocation, with its offset there.
  virtual std::pair<Fd, uint64_t> export_dmabuf(const iovec& memory) = 0;

  stand_in::Controls* controls = nullptr;  // null on a real GPU
};

// Leaves the calling thread with the first CUDA device as its own.
void choose_cuda_device();
bool is_loaded(fi_hmem_iface iface);

}  // namespace weft::hmem_test
