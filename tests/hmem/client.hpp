#pragma once

#include <rdma/fi_rma.h>

#include <deque>

#include "tests/faults/process.hpp"
#include "tests/hmem/vendor.hpp"

namespace weft::hmem_test {

inline constexpr uint64_t kDmabufFlag = uint64_t{1} << 40;  // FI_MR_DMABUF
inline constexpr int kCudaApiPermitted = 10;
inline constexpr int kSharedMemoryPermitted = 11;
inline constexpr int kRmaModes = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

// How a program uses libfabric: its hints, and how it registers device memory.
struct Recipe {
  uint32_t version = FI_VERSION(1, 17);  // or the library's, if that is older
  uint64_t caps = FI_HMEM | FI_TAGGED | FI_RMA | FI_ATOMIC;
  int mr_mode = kRmaModes | FI_MR_HMEM;
  fi_threading threading = FI_THREAD_DOMAIN;
  fi_progress progress = FI_PROGRESS_MANUAL;
  fi_ep_type type = FI_EP_RDM;
  uint64_t mode = FI_CONTEXT | FI_CONTEXT2;
  size_t cq_data_size = 0;

  fi_hmem_iface vendor = FI_HMEM_CUDA;  // of the memory
  fi_hmem_iface label = vendor;         // in its registration
  // With none, and for host memory, nothing is registered.
  uint64_t access = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
  uint64_t flags = 0;
};

enum class Place : uint8_t { kHost, kDevice, kManaged };

struct Buffer {
  Place place;
  iovec memory;
  fid_mr* region;

  // In the process that has it.
  fi_rma_iov for_peers() const {
    return {reinterpret_cast<uintptr_t>(memory.iov_base), memory.iov_len, fi_mr_key(region)};
  }
};

// The buffers of one operation.
struct Layout {
  Layout(std::initializer_list<Buffer> list) : count(list.size()) {
    std::ranges::copy(list, buffers.begin());
  }
  size_t size() const;

  std::array<Buffer, 4> buffers{};
  size_t count;
};

// What the stand-in has counted. All is zero on a real GPU.
struct Counts {
  Counts operator-(const Counts& before) const;

  size_t calls, host_copies, host_bytes, pageable_bytes, device_bytes, exports, unordered_exports,
      imports;
};

// One process's endpoint, and its buffers.
class Client {
 public:
  // Null if weft declines.
  static faults::OwnedInfo offers(const Recipe& recipe, const char* address);

  explicit Client(const Recipe& recipe);
  ~Client();
  int set_option(int name, auto value) {
    return fi_setopt(&ep->fid, FI_OPT_ENDPOINT, name, &value, sizeof value);
  }
  // Returns its name. With MSG that is a listener's, and the endpoint comes with the connection.
  Address enable();
  void connect(const Address& listener);
  // `prepare` is called before the endpoint is enabled.
  void accept(void (*prepare)(Client&));
  void await_event(uint32_t type);

  // The first registers it too.
  Buffer allocate(Place place, size_t size);
  Buffer allocate_only(Place place, size_t size);
  int try_register(Buffer& buffer, const Recipe& by);
  void release(const Buffer& buffer);
  void fill(const Layout& layout, uint64_t seed);
  bool has(const Layout& layout, uint64_t seed, size_t size);

  // These return the call's error, or else that of its completion, as a positive number.
  int send(const Layout& from, fi_addr_t to, uint64_t flags = 0);
  int access(uint64_t direction, const Layout& local, fi_addr_t peer, const fi_rma_iov& remote,
             uint64_t level = FI_DELIVERY_COMPLETE);
  int post_access(uint64_t direction, const Layout& local, fi_addr_t peer, const fi_rma_iov& remote,
                  uint64_t flags, uint64_t data = 0);
  int fetch_add(const Buffer& operand, const Buffer& result, fi_addr_t peer,
                const fi_rma_iov& remote);
  int post_receive(const Layout& into);
  int wait();
  // Until a message waits for its receive.
  void await_unexpected();

  Counts counts() const;
  Vendor& vendor() { return *vendor_; }

  const Recipe recipe;
  faults::OwnedInfo info;
  faults::Objects objects;
  fid_fabric* fabric = nullptr;
  fid_eq* eq = nullptr;
  fid_domain* domain = nullptr;
  fid_av* av = nullptr;
  fid_cq* cq = nullptr;
  fid_ep* ep = nullptr;
  fi_cq_tagged_entry last_entry{};  // that wait() has read

 private:
  void open_endpoint(fi_info& from);
  template <class Call>
  int post(const Layout& layout, Call call);

  faults::OwnedInfo request_{nullptr, fi_freeinfo};
  std::unique_ptr<Vendor> vendor_;
  std::deque<std::vector<std::byte>> on_host_;
};

}  // namespace weft::hmem_test
