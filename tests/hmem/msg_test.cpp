// RMA on device memory over MSG endpoints: what a completion shows, and what a shutdown stops.

#include <rdma/fi_atomic.h>

#include "prov/verbs/msg/region_key.hpp"
#include "tests/hmem/party.hpp"
#include "util/backoff.hpp"

namespace weft::hmem_test {
namespace {

using verbs::msg::RegionKey;

constexpr Recipe kConnected{
    .caps = FI_HMEM | FI_MSG | FI_RMA, .type = FI_EP_MSG, .mode = FI_RX_CQ_DATA};
constexpr uint64_t kBothWays = FI_REMOTE_READ | FI_REMOTE_WRITE;
const Environment kUnreached{"STAND_IN_GPU=no_dmabuf"};

Recipe with_access(uint64_t access, Recipe recipe = kConnected) {
  return recipe.access = access, recipe;
}

// The initiator has a host buffer with the pattern of seed 1, and the target a region on its GPU.
struct Connected {
  Connected(const Environment& environment, const Recipe& recipe, size_t size,
            void (*prepare_target)(Client&) = nullptr)
      : a(environment, recipe),
        b(environment, recipe),
        local(a.allocate(Place::kHost, size)),
        region(b.on_device(size)),
        remote(b.with([region = region](Client& self) {
          return self.fill({region}, 0), region.for_peers();
        })) {
    b.begin([=](Client& self) { self.accept(prepare_target); });
    a.with([listener = b.name, local = local](Client& self) {
      self.fill({local}, 1);
      self.connect(listener);
    });
    b.finish();
  }

  int post_write(uint64_t flags = 0, uint64_t data = 0, std::optional<fi_rma_iov> to = {}) {
    return a.with([=, local = local, remote = to.value_or(remote)](Client& self) {
      return self.post_access(FI_WRITE, {local}, 0, remote, flags, data);
    });
  }
  int wait() {
    return a.with([](Client& self) { return self.wait(); });
  }
  int write(uint64_t flags = 0, uint64_t data = 0, std::optional<fi_rma_iov> to = {}) {
    const int error = post_write(flags, data, to);
    return error != 0 ? error : wait();
  }
  bool region_has(uint64_t seed) {
    return b.with([=, region = region](Client& self) {
      return self.has({region}, seed, region.memory.iov_len);
    });
  }
  Counts targets_counts() {
    return b.with([](Client& self) { return self.counts(); });
  }
  void post_receive() {
    REQUIRE(b.with([](Client& self) { return fi_recv(self.ep, nullptr, 0, nullptr, 0, &self); }) ==
            0);
  }
  fi_cq_tagged_entry targets_entry() {
    return b.with(
        [](Client& self) { return faults::succeed(-self.wait(), "an entry"), self.last_entry; });
  }

  Party a;
  Party b;
  Buffer local;
  Buffer region;
  fi_rma_iov remote;
};

}  // namespace

// A region that allows no reads gives the read away, if its key does not tell of that.
TEST_CASE("on MSG, a write with FI_DELIVERY_COMPLETE is read back from the GPU", "[stand-in]") {
  Connected pair(kOnNic, with_access(FI_REMOTE_WRITE), 1000);
  RegionKey key = RegionKey::of(pair.remote.key);
  key.traits &= ~RegionKey::kWriteOnly;
  pair.remote.key = key.word();
  CHECK(pair.write(FI_TRANSMIT_COMPLETE) == 0);
  CHECK(pair.write(FI_DELIVERY_COMPLETE) == FI_EACCES);
}

// The target's option leaves that read to the runtime, where it can be counted.
TEST_CASE("where it cannot be, the target reads its GPU, without a call from its application",
          "[stand-in]") {
  const size_t size = GENERATE(8, 300'000);
  const bool has_cq_data = GENERATE(false, true);
  Connected pair(
      kOnNic, with_access(has_cq_data ? kBothWays : FI_REMOTE_WRITE), size,
      [](Client& self) { self.set_option(FI_OPT_FI_HMEM_P2P, int{FI_HMEM_P2P_DISABLED}); });
  for (const uint64_t level : {FI_DELIVERY_COMPLETE, FI_TRANSMIT_COMPLETE}) {
    if (has_cq_data) pair.post_receive();
    const Counts before = pair.targets_counts();
    REQUIRE(pair.write(level | (has_cq_data ? FI_REMOTE_CQ_DATA : 0), 7) == 0);
    CHECK((pair.targets_counts() - before).host_bytes == (level == FI_DELIVERY_COMPLETE ? 1 : 0));
    CHECK(pair.region_has(1));
    if (!has_cq_data) continue;
    const fi_cq_tagged_entry entry = pair.targets_entry();
    CHECK((entry.op_context != nullptr && entry.len == size && entry.data == 7));
  }
}

TEST_CASE("that needs no CUDA call, and the target may close all once it has the CQ data",
          "[stand-in][direct]") {
  Connected pair(kOnNic, kConnected, 300'000, [](Client& self) {
    faults::succeed(self.set_option(kCudaApiPermitted, false), "forbidding CUDA's calls");
  });
  pair.post_receive();
  const Counts before = pair.targets_counts();
  REQUIRE(pair.post_write(FI_DELIVERY_COMPLETE | FI_REMOTE_CQ_DATA) == 0);
  pair.a.begin([](Client& self) { return self.wait(); });
  pair.targets_entry();
  CHECK((pair.targets_counts() - before).calls == 0);
  pair.b.with([region = pair.region](Client& self) {
    self.release(region);
    self.objects.close(&std::exchange(self.ep, nullptr)->fid);
  });
  CHECK(pair.a.finish<int>() == 0);
}

TEST_CASE("on MSG, writes with the same CQ data each have their own length", "[stand-in]") {
  constexpr size_t kSize = 5000;
  Connected pair(GENERATE(as<Environment>{}, kOnNic, kUnreached), kConnected, kSize);
  constexpr std::array<size_t, 4> kSizes{0, kSize, 0, 8};
  for (const size_t size : kSizes) {
    pair.post_receive();
    pair.local.memory.iov_len = size;
    REQUIRE(pair.write(FI_DELIVERY_COMPLETE | FI_REMOTE_CQ_DATA, 1,
                       size != 0 ? pair.remote : fi_rma_iov{}) == 0);
  }
  for (const size_t size : kSizes) CHECK(pair.targets_entry().len == size);
}

TEST_CASE("without FI_RX_CQ_DATA, a write to a GPU takes no receive either", "[stand-in]") {
  constexpr size_t kSize = 300'000;
  const bool is_reached = GENERATE(true, false);
  Recipe recipe = kConnected;
  recipe.mode = 0;
  recipe.cq_data_size = 4;
  Connected pair(is_reached ? kOnNic : kUnreached, recipe, kSize);
  pair.post_receive();
  const Counts before = pair.targets_counts();
  REQUIRE(pair.write(FI_REMOTE_CQ_DATA, 7) == 0);
  const fi_cq_tagged_entry entry = pair.targets_entry();
  CHECK((entry.op_context == nullptr && entry.len == kSize && entry.data == 7));
  CHECK((pair.targets_counts() - before).host_bytes == (is_reached ? 0 : kSize));
  CHECK(pair.region_has(1));
}

TEST_CASE("such a write, if injected, arrives with no further call from its initiator",
          "[stand-in]") {
  Recipe recipe = kConnected;
  recipe.mode = 0;
  recipe.cq_data_size = 4;
  Connected pair(GENERATE(as<Environment>{}, kOnNic, kUnreached), recipe, 8);
  if (GENERATE(false, true)) {
    pair.region = pair.b.with([](Client& self) {
      Buffer on_host = self.allocate(Place::kHost, 8);
      faults::succeed(self.try_register(on_host, self.recipe), "fi_mr_regattr");
      return on_host;
    });
    pair.remote =
        pair.b.with([region = pair.region](Client& /*self*/) { return region.for_peers(); });
  }
  REQUIRE(pair.post_write(FI_INJECT | FI_REMOTE_CQ_DATA, 7) == 0);
  const fi_cq_tagged_entry entry = pair.targets_entry();
  CHECK((entry.len == 8 && entry.data == 7));
  CHECK(pair.region_has(1));
}

// A device that refuses the request after it gives the read away. The first of all is a probe.
TEST_CASE("on MSG, an atomic with FI_DELIVERY_COMPLETE is read back too", "[stand-in]") {
  const auto add = [](const Environment& environment, uint64_t level) {
    Recipe recipe = kConnected;
    recipe.caps |= FI_ATOMIC;
    Connected pair(environment, recipe, 8);
    return pair.a.with([level, remote = pair.remote](Client& self) {
      uint64_t addend = 5;
      const fi_ioc operand{&addend, 1};
      const fi_rma_ioc target{remote.addr, 1, remote.key};
      const fi_msg_atomic sum{&operand, nullptr, 1, 0, &target, 1, FI_UINT64, FI_SUM, &self};
      faults::succeed(fi_atomicmsg(self.ep, &sum, FI_COMPLETION | level), "fi_atomicmsg");
      return self.wait();
    });
  };
  const Environment one_request{"SOFTVERBS_FAULTS=post_send=3"};
  CHECK(add(kOnNic, FI_DELIVERY_COMPLETE) == 0);
  CHECK(add(one_request, FI_TRANSMIT_COMPLETE) == 0);
  CHECK(add(one_request, FI_DELIVERY_COMPLETE) == FI_ENOMEM);
}

TEST_CASE("a relayed write does not land once its target has shut the connection down",
          "[stand-in][relayed]") {
  // The two never run at once before the shutdown, and this is more than one window of credits.
  constexpr size_t kSize = 4 << 20;
  Connected pair(kUnreached, kConnected, kSize);
  REQUIRE(pair.write() == 0);
  const size_t before = pair.targets_counts().host_bytes;
  pair.b.stop();
  REQUIRE(pair.post_write() == 0);
  pair.a.stop();
  pair.b.resume();
  const size_t at_shutdown = pair.b.with([](Client& self) {
    faults::succeed(fi_shutdown(self.ep, 0), "fi_shutdown");
    return self.counts().host_bytes;
  });
  pair.a.resume();
  CHECK(pair.wait() == FI_ECANCELED);
  CHECK(at_shutdown - before < kSize);
  CHECK(pair.targets_counts().host_bytes == at_shutdown);
}

TEST_CASE("a shutdown waits for its own relayed write, or says that it has given up",
          "[stand-in][relayed]") {
  const bool resumes = GENERATE(true, false);
  Environment environment = kUnreached;
  if (!resumes) environment.emplace_back("FI_WEFT_LINGER=0");
  Connected pair(environment, kConnected, 300'000);
  pair.b.stop();
  REQUIRE(pair.post_write() == 0);
  pair.a.begin([](Client& self) { return fi_shutdown(self.ep, 0); });
  if (resumes) {
    CHECK_FALSE(poll_until(Deadline(std::chrono::milliseconds(1200)),
                           [&] { return pair.a.has_finished(); }));
    pair.b.resume();
  }
  CHECK(pair.a.finish<int>() == (resumes ? 0 : -FI_ETIMEDOUT));
  CHECK(pair.wait() == (resumes ? 0 : FI_ETIMEDOUT));
  if (!resumes) return pair.b.resume();
  CHECK(pair.region_has(1));
}

TEST_CASE("it waits for the write's CQ data too, once the rest has landed", "[stand-in]") {
  Connected pair(kUnreached, kConnected, 300'000);
  REQUIRE(pair.post_write(FI_REMOTE_CQ_DATA, 7) == 0);
  pair.a.begin([](Client& self) { return fi_shutdown(self.ep, 0); });
  CHECK_FALSE(
      poll_until(Deadline(std::chrono::milliseconds(1200)), [&] { return pair.a.has_finished(); }));
  pair.post_receive();
  CHECK(pair.a.finish<int>() == 0);
  CHECK(pair.wait() == 0);
  CHECK(pair.targets_entry().data == 7);
}

}  // namespace weft::hmem_test
