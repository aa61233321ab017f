#include "tests/hmem/vendor.hpp"

#include "tests/faults/ledger.hpp"
#include "tests/hmem/rocr_application.hpp"
#include "weft/cuda_driver.hpp"

namespace weft::hmem_test {
namespace {

using faults::expect;

void* loaded_library(fi_hmem_iface iface) {
  return dlopen(iface == FI_HMEM_CUDA ? "libcuda.so.1" : "libhsa-runtime64.so.1",
                RTLD_NOW | RTLD_NOLOAD);
}

// A thread has the context only during a call, so weft cannot count on it.
class CudaVendor final : public Vendor {
 public:
  CudaVendor() {
    expect(
        driver.load() && driver.cuInit(0) == 0 && driver.cuDevicePrimaryCtxRetain(&context, 0) == 0,
        "there is a CUDA device");
  }

  void* allocate(size_t size, bool is_managed) override {
    const cuda::Current current(driver, context);
    cuda::Address address = 0;
    expect((is_managed ? driver.cuMemAllocManaged(&address, size, 1)
                       : driver.cuMemAlloc_v2(&address, size)) == 0,
           "device memory is allocated");
    return reinterpret_cast<void*>(address);
  }
  void release(void* memory) override {
    const cuda::Current current(driver, context);
    expect(driver.cuMemFree_v2(cuda::address_of(memory)) == 0, "device memory is freed");
  }
  void copy(void* to, const void* from, size_t size) override {
    const cuda::Current current(driver, context);
    expect(driver.cuMemcpyAsync(cuda::address_of(to), cuda::address_of(from), size, nullptr) == 0 &&
               driver.cuStreamSynchronize(nullptr) == 0,
           "device memory is copied");
  }
  std::pair<Fd, uint64_t> export_dmabuf(const iovec& memory) override {
    const cuda::Current current(driver, context);
    const size_t page = getpagesize();
    const size_t lead = cuda::address_of(memory.iov_base) % page;
    int fd = -1;
    expect(driver.cuMemGetHandleForAddressRange(&fd, cuda::address_of(memory.iov_base) - lead,
                                                (lead + memory.iov_len + page - 1) / page * page,
                                                cuda::kDmabufHandle, 0) == 0,
           "a dmabuf is exported");
    return {Fd(fd), lead};
  }

  cuda::Driver driver;
  cuda::Context context = nullptr;
};

// Only for the stand-in, which takes any pool.
class RocrVendor final : public Vendor {
 public:
  RocrVendor() {
    expect(driver_.load(), "there is a ROCr runtime");
#define WEFT_LOOK_UP(name, parameters) \
  name = reinterpret_cast<decltype(name)>(dlsym(loaded_library(FI_HMEM_ROCR), #name));
    WEFT_ROCR_APPLICATION_CALLS(WEFT_LOOK_UP)
#undef WEFT_LOOK_UP
    expect(hsa_init() == 0, "ROCr starts");
  }

  void* allocate(size_t size, bool /*is_managed*/) override {
    void* memory = nullptr;
    expect(hsa_amd_memory_pool_allocate({}, size, 0, &memory) == 0, "device memory is allocated");
    return memory;
  }
  void release(void* memory) override {
    expect(hsa_amd_memory_pool_free(memory) == 0, "device memory is freed");
  }
  void copy(void* to, const void* from, size_t size) override {
    expect(driver_.hsa_memory_copy(to, from, size) == 0, "device memory is copied");
  }
  std::pair<Fd, uint64_t> export_dmabuf(const iovec& memory) override {
    int fd = -1;
    uint64_t offset = 0;
    expect(
        driver_.hsa_amd_portable_export_dmabuf(memory.iov_base, memory.iov_len, &fd, &offset) == 0,
        "a dmabuf is exported");
    return {Fd(fd), offset};
  }

  // NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WEFT_MEMBER(name, parameters) rocr::Result(*name) parameters = nullptr;
  using Pool = rocr::Pool;
  WEFT_ROCR_APPLICATION_CALLS(WEFT_MEMBER)
#undef WEFT_MEMBER

 private:
  rocr::Driver driver_;
};

}  // namespace

std::unique_ptr<Vendor> Vendor::open(fi_hmem_iface iface) {
  std::unique_ptr<Vendor> vendor;
  if (iface == FI_HMEM_CUDA) {
    vendor = std::make_unique<CudaVendor>();
  } else {
    vendor = std::make_unique<RocrVendor>();
  }
  vendor->controls =
      static_cast<stand_in::Controls*>(dlsym(loaded_library(iface), "stand_in_controls"));
  return vendor;
}

void choose_cuda_device() {
  const CudaVendor cuda;
  expect(cuda.driver.cuCtxPushCurrent_v2(cuda.context) == 0, "a context is made current");
}

bool is_loaded(fi_hmem_iface iface) { return loaded_library(iface) != nullptr; }

}  // namespace weft::hmem_test
