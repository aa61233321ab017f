// The hints, options and registrations of the clients that use FI_HMEM.

#include "tests/hmem/party.hpp"

namespace weft::hmem_test {
namespace {

constexpr std::array<size_t, 7> kSizes{1, 64, 200, 8192, 8193, 300'000, 2 << 20};

// ompi/mca/mtl/ofi: mtl_ofi_component.c and mtl_ofi_mr.c.
constexpr Recipe kOpenMpi{
    .version = FI_VERSION(1, 18),
    .caps = FI_HMEM | FI_MSG | FI_TAGGED | FI_LOCAL_COMM | FI_REMOTE_COMM | FI_DIRECTED_RECV,
    .mr_mode = FI_MR_HMEM | FI_MR_ALLOCATED,
    .progress = FI_PROGRESS_UNSPEC,
    .access = FI_SEND | FI_RECV,
    .flags = FI_HMEM_DEVICE_ONLY};

// src/mpid/ch4/netmod/ofi: init_settings.c and ofi_impl.h.
constexpr Recipe kMpich{
    .version = FI_VERSION(2, 6),
    .caps = FI_HMEM | FI_MSG | FI_MULTI_RECV | FI_TAGGED | FI_DIRECTED_RECV | FI_RMA | FI_ATOMIC,
    .mr_mode = kRmaModes | FI_MR_HMEM | FI_MR_ENDPOINT,
    .access = FI_REMOTE_READ | FI_REMOTE_WRITE};

// aws-ofi-nccl: nccl_ofi_sendrecv.cpp and nccl_ofi_ofiutils.cpp.
constexpr Recipe kNccl{
    .version = FI_VERSION(1, 20),
    .caps = FI_HMEM | FI_MSG | FI_TAGGED | FI_LOCAL_COMM | FI_REMOTE_COMM | FI_RMA | FI_READ,
    .mr_mode = kRmaModes | FI_MR_HMEM | FI_MR_LOCAL | FI_MR_ENDPOINT,
    .threading = FI_THREAD_SAFE,
    .progress = FI_PROGRESS_UNSPEC,
    .access = FI_SEND | FI_RECV | FI_REMOTE_READ,
    .flags = kDmabufFlag};

void set_nccl_options(Client& self) {
  const int shared = self.set_option(kSharedMemoryPermitted, false);
  faults::expect(shared == 0 || shared == -FI_EOPNOTSUPP, "the plug-in goes on");
  faults::succeed(self.set_option(kCudaApiPermitted, false), "forbidding CUDA's calls");
}

// Returns the most calls that either end has made of its runtime in a transfer.
size_t send_each_size(Party& a, Party& b) {
  size_t calls = 0;
  for (const size_t size : kSizes) {
    const Buffer source = a.on_device(size);
    const Buffer sink = b.on_device(size);
    for (const bool is_unexpected : {false, true}) {
      CAPTURE(size, is_unexpected);
      const Moved moved = send(a, {source}, b, {sink}, {is_unexpected});
      CHECK(moved.succeeded());
      calls = std::max({calls, moved.initiator.counts.calls, moved.target.counts.calls});
    }
  }
  return calls;
}

}  // namespace

TEST_CASE("Open MPI's messages take the direct path", "[stand-in][direct]") {
  Party a(kOnNic, kOpenMpi);
  Party b(kOnNic, kOpenMpi);
  CHECK(a.with([](Client& self) { return self.info->domain_attr->mr_mode; }) == FI_MR_HMEM);
  CHECK(send_each_size(a, b) == 0);
  const Counts counts = a.with([](Client& self) { return self.counts(); });
  CHECK(counts.unordered_exports == 0);
}

TEST_CASE("MPICH's messages and RMA take the direct path", "[stand-in][direct]") {
  Recipe recipe = kMpich;
  if (GENERATE(false, true)) recipe.vendor = FI_HMEM_ROCR, recipe.label = FI_HMEM_SYSTEM;
  Party a(kOnNic, recipe);
  Party b(kOnNic, recipe);
  CHECK(send_each_size(a, b) == 0);
  for (const size_t size : kSizes) {
    const Buffer local = a.on_device(size);
    const Buffer region = b.on_device(size);
    for (const uint64_t direction : {FI_WRITE, FI_READ}) {
      CAPTURE(size, direction);
      const Moved moved = access(direction, a, {local}, b, region);
      CHECK(moved.succeeded());
      CHECK(moved.initiator.counts.calls + moved.target.counts.calls == 0);
    }
  }
}

TEST_CASE("the NCCL plug-in gets no CUDA call, on one host or when links break", "[stand-in]") {
  const Environment environment = GENERATE(as<Environment>{}, kOnNic, kOnOneHost,
                                           Environment{"SOFTVERBS_FAULTS=qp_error=20-60,seed=3"});
  Recipe recipe = kNccl;
  recipe.flags = GENERATE(as<uint64_t>{}, kDmabufFlag, 0);
  recipe.progress = FI_PROGRESS_AUTO;  // a process that has its result may still have to resend
  Party a(environment, recipe, set_nccl_options);
  Party b(environment, recipe, set_nccl_options);
  CHECK(send_each_size(a, b) == 0);

  // It flushes a receive by reading it back.
  const Buffer received = b.on_device(4096);
  const Buffer word = b.allocate(Place::kHost, 4);
  const fi_addr_t itself = b.index_of(b);
  CHECK(b.with([=](Client& self) {
    self.fill({received}, 5);
    const size_t calls = self.counts().calls;
    const fi_rma_iov start{reinterpret_cast<uintptr_t>(received.memory.iov_base), 4,
                           fi_mr_key(received.region)};
    return self.access(FI_READ, {word}, itself, start) == 0 && self.counts().calls == calls &&
           self.has({word}, 5, 4);
  }));
}

TEST_CASE("registering a dmabuf makes no call of a runtime, whose vendor may be any",
          "[stand-in]") {
  Recipe recipe = kNccl;
  recipe.label = GENERATE(FI_HMEM_CUDA, FI_HMEM_ZE, FI_HMEM_SYSTEM);
  const Environment environment = GENERATE(as<Environment>{}, kOnNic, kOnOneHost);
  Party a(environment, recipe);
  Party b(environment, recipe);
  a.with([](Client& self) {
    Buffer buffer = self.allocate_only(Place::kDevice, 4096);
    const size_t before = self.counts().calls;
    self.vendor().export_dmabuf(buffer.memory);
    const size_t exported = self.counts().calls;
    faults::succeed(self.try_register(buffer, self.recipe), "fi_mr_regattr");
    faults::expect(self.counts().calls - exported == exported - before, "only the test has called");
  });
  const size_t calls = send_each_size(a, b);
  CHECK((calls == 0 || recipe.label == FI_HMEM_CUDA));
}

TEST_CASE("the MPIs' recipes work wherever their ranks are", "[stand-in][any-gpu]") {
  const Recipe recipe = GENERATE(as<Recipe>{}, kOpenMpi, kMpich);
  const Environment environment = GENERATE(as<Environment>{}, kOnNic, kOnOneHost);
  Party a(environment, recipe);
  Party b(environment, recipe);
  send_each_size(a, b);
}

}  // namespace weft::hmem_test
