// Which way device memory goes: through the NIC, through stages, or between two GPUs.

#include <sys/resource.h>

#include <filesystem>

#include "core/hmem/idle_cache.hpp"
#include "tests/hmem/party.hpp"

namespace weft::hmem_test {
namespace {

constexpr size_t kLarge = 3'000'000;
constexpr size_t kStages = kLarge / (256 << 10) + 1;

const Environment kNicWithoutDmabufs{"SOFTVERBS_PROFILE=minimal"};
const Environment kGpuWithoutDmabufs{"STAND_IN_GPU=no_dmabuf"};
const Environment kWithoutIpc{"FI_WEFT_DEVICE=", "STAND_IN_GPU=no_ipc"};

constexpr Recipe kUnregistered{.mr_mode = kRmaModes, .access = 0};

Recipe of_vendor(fi_hmem_iface vendor, Recipe recipe = {}) {
  recipe.vendor = recipe.label = vendor;
  return recipe;
}

void check_staged(const End& end) {
  CHECK(end.counts.host_bytes == kLarge);
  CHECK(end.counts.host_copies <= kStages);
  CHECK(end.counts.pageable_bytes == 0);
}

size_t open_files(Party& party) {
  return party.with([](Client& /*self*/) {
    return static_cast<size_t>(
        std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
  });
}

void send_mixed(Party& a, Party& b) {
  using enum Place;
  for (const size_t unit : {size_t{10}, size_t{1500}, size_t{200'000}}) {
    const Layout source{a.allocate(kDevice, unit), a.allocate(kHost, 2 * unit + 1),
                        a.allocate(kManaged, 3), a.allocate(kDevice, unit)};
    const Layout sink{b.allocate(kHost, 7), b.allocate(kDevice, 3 * unit),
                      b.allocate(kHost, unit / 2), b.allocate(kDevice, unit)};
    const Layout direct{source.buffers[0], source.buffers[1]};
    const Buffer region = b.on_device(source.size());
    CAPTURE(unit);
    for (const Layout& local : {source, direct}) {
      CHECK(send(a, local, b, sink).succeeded());
      CHECK(
          send(a, local, b, sink, {.is_unexpected = true, .flags = FI_MATCH_COMPLETE}).succeeded());
      CHECK(access(FI_WRITE, a, local, b, region).succeeded());
      CHECK(access(FI_READ, a, local, b, region).succeeded());
    }
    const Moved cut = send(a, source, b, {sink.buffers[1]});
    CHECK((cut.initiator.error == 0 && cut.target.error == FI_ETRUNC && cut.target.has_data));
  }
}

}  // namespace

TEST_CASE("host, device and managed buffers mix in one transfer", "[stand-in][any-gpu][nic]") {
  const Environment environment =
      GENERATE(as<Environment>{}, kOnNic, kOnOneHost, kGpuWithoutDmabufs,
               Environment{"FI_WEFT_EAGER_SIZE=1048576", "STAND_IN_GPU=no_dmabuf"});
  Party a(environment);
  Party b(environment);
  send_mixed(a, b);
}

TEST_CASE("so they do with AMD's memory", "[stand-in]") {
  const Environment environment =
      GENERATE(as<Environment>{}, kOnNic, kOnOneHost, kGpuWithoutDmabufs);
  Party a(environment, of_vendor(FI_HMEM_ROCR));
  Party b(environment, of_vendor(FI_HMEM_ROCR));
  send_mixed(a, b);
}

TEST_CASE("a peer needs no FI_HMEM of its own", "[stand-in][any-gpu]") {
  const Environment environment =
      GENERATE(as<Environment>{}, kOnNic, kOnOneHost, kGpuWithoutDmabufs);
  Party a(environment);
  Party b(environment, {.caps = FI_TAGGED | FI_RMA});
  const Buffer on_device = a.on_device(kLarge);
  const Buffer on_host = b.allocate(Place::kHost, kLarge);
  CHECK(send(a, {on_device}, b, {on_host}).succeeded());
  CHECK(send(b, {on_host}, a, {on_device}).succeeded());
  CHECK(access(FI_WRITE, b, {on_host}, a, on_device).succeeded());
  CHECK(access(FI_READ, b, {on_host}, a, on_device).succeeded());
}

TEST_CASE("without a direct path, data goes through pinned stages in large pieces", "[stand-in]") {
  const Environment environment =
      GENERATE(as<Environment>{}, kNicWithoutDmabufs, kGpuWithoutDmabufs, kWithoutIpc);
  Party a(environment);
  Party b(environment);
  const Buffer local = a.on_device(kLarge);
  const Buffer remote = b.on_device(kLarge);
  for (const Moved& moved : {send(a, {local}, b, {remote}), access(FI_WRITE, a, {local}, b, remote),
                             access(FI_READ, a, {local}, b, remote)}) {
    CHECK(moved.succeeded());
    check_staged(moved.initiator);
    check_staged(moved.target);
  }
}

TEST_CASE("on one host a large transfer is one copy between the GPUs", "[stand-in]") {
  const Recipe recipe = of_vendor(GENERATE(FI_HMEM_CUDA, FI_HMEM_ROCR));
  Party a(kOnOneHost, recipe);
  Party b(kOnOneHost, recipe);
  const Buffer local = a.on_device(kLarge);
  const Buffer remote = b.on_device(kLarge);
  const auto check_copied_by = [](const Moved& moved, const End& destination) {
    CHECK(moved.succeeded());
    CHECK(destination.counts.device_bytes == kLarge);
    CHECK(moved.initiator.counts.host_bytes + moved.target.counts.host_bytes == 0);
  };
  const Moved sent = send(a, {local}, b, {remote});
  check_copied_by(sent, sent.target);
  const Moved written = access(FI_WRITE, a, {local}, b, remote);
  check_copied_by(written, written.target);
  const Moved read = access(FI_READ, a, {local}, b, remote);
  check_copied_by(read, read.initiator);

  // A mapping would keep the peer's memory from being freed.
  faults::await("the handle is closed",
                [&] { return b.with([](Client& self) { return self.counts().imports; }) == 0; });
}

TEST_CASE("a freed and reallocated address is noticed", "[stand-in][any-gpu]") {
  const Environment environment = GENERATE(as<Environment>{}, kOnNic, kOnOneHost);
  Party a(environment, kUnregistered);
  Party b(environment, kUnregistered);
  const auto replace = [](Party& party, const Buffer& old) {
    party.with([=](Client& self) { self.release(old); });
    return party.on_device(kLarge);
  };
  Buffer source = a.on_device(kLarge);
  Buffer sink = b.on_device(kLarge);
  for (int round = 0; round < 3; ++round) {
    CHECK(send(a, {source}, b, {sink}).succeeded());
    source = replace(a, source);
    CHECK(send(a, {source}, b, {sink}).succeeded());
    sink = replace(b, sink);
  }
}

TEST_CASE("so is one whose IPC handle is that of the old allocation", "[stand-in]") {
  Party a(kOnOneHost, of_vendor(FI_HMEM_ROCR));
  Party b(kOnOneHost, of_vendor(FI_HMEM_ROCR));
  const Buffer sink = b.on_device(kLarge);
  for (int round = 0; round < 4; ++round) {
    const Buffer source = a.on_device(kLarge);
    CHECK(send(a, {source}, b, {sink}).succeeded());
    a.with([=](Client& self) { self.release(source); });
  }
}

TEST_CASE("a region ages with time, and not with the sweeps that misses start", "[stand-in]") {
  hmem::IdleCache<int, int> cache;
  cache.add(1, std::make_shared<int>());
  for (int i = 0; i < 100; ++i) REQUIRE(cache.sweep(std::chrono::hours(1)));
  CHECK_FALSE(cache.sweep({}));
}

TEST_CASE("a descriptor that no mode asks for is ignored", "[stand-in]") {
  Party a(kOnNic, kUnregistered);
  Party b(kOnNic, kUnregistered);
  const auto with_rubbish = [](Party& party, Place place) {
    return party.with([place](Client& self) {
      static fid_mr closed{.mem_desc = reinterpret_cast<void*>(8)};
      Buffer buffer = self.allocate(place, kLarge);
      buffer.region = &closed;
      return buffer;
    });
  };
  for (const Place place : {Place::kHost, Place::kDevice})
    CHECK(send(a, {with_rubbish(a, place)}, b, {with_rubbish(b, place)}).succeeded());
}

TEST_CASE("a buffer that was not registered is kept only while it is in use", "[stand-in]") {
  const Recipe recipe = of_vendor(GENERATE(FI_HMEM_CUDA, FI_HMEM_ROCR), kUnregistered);
  Party a(kOnNic, recipe);
  Party b(kOnNic, recipe);
  const Buffer sink = b.on_device(kLarge);
  const Buffer first = a.on_device(kLarge);
  CHECK(send(a, {a.on_device(8)}, b, {sink}, {.flags = FI_INJECT}).succeeded());
  const size_t files = open_files(a);
  const Moved miss = send(a, {first}, b, {sink});
  CHECK((miss.succeeded() && miss.initiator.counts.exports == 1 &&
         miss.initiator.counts.host_bytes == 0));
  faults::await("a transfer finds its region",
                [&] { return send(a, {first}, b, {sink}).initiator.counts.exports == 0; });

  a.with([=](Client& self) { self.release(first); });
  const Buffer second = a.on_device(kLarge);
  REQUIRE(second.memory.iov_base == first.memory.iov_base);
  CHECK(send(a, {second}, b, {sink}).succeeded());
  faults::await("its dmabuf is closed", [&] { return open_files(a) <= files; });
}

TEST_CASE("registrations leave the process half of its file descriptors", "[stand-in]") {
  Party a(kOnNic);
  Party b(kOnNic);
  const Buffer whole = a.on_device(kLarge);
  const Buffer last = a.with([=](Client& self) {
    const rlimit few{200, 200};
    faults::succeed(setrlimit(RLIMIT_NOFILE, &few), "setrlimit");
    Buffer again = whole;
    for (int i = 0; i < 400; ++i)
      faults::succeed(self.try_register(again, self.recipe), "fi_mr_regattr");
    return again;
  });
  const Moved moved = send(a, {last}, b, {b.on_device(kLarge)});
  CHECK((moved.succeeded() && moved.initiator.counts.calls == 0));
  CHECK(open_files(a) < 150);
}

TEST_CASE("an atomic may have more elements than a packet", "[stand-in][any-gpu]") {
  constexpr size_t kSize = 60'000;
  const Environment environment = GENERATE(as<Environment>{}, kOnNic, kOnOneHost);
  Party a(environment);
  Party b(environment);
  const Buffer operand = a.on_device(kSize);
  const Buffer result = a.on_device(kSize);
  const Buffer region = b.on_device(kSize);
  const fi_addr_t peer = a.index_of(b);
  const fi_rma_iov remote = b.with([=](Client& self) {
    const std::vector<std::byte> zeros(kSize);
    self.vendor().copy(region.memory.iov_base, zeros.data(), kSize);
    return fi_rma_iov{reinterpret_cast<uintptr_t>(region.memory.iov_base), kSize,
                      fi_mr_key(region.region)};
  });
  b.begin([](Client& self) { return self.post_receive({}) + self.wait(); });
  CHECK(a.with([=](Client& self) {
    self.fill({operand}, 3);
    const int errors = self.fetch_add(operand, result, peer, remote) +
                       self.fetch_add(operand, result, peer, remote);
    return self.send({}, peer) == 0 && errors == 0 && self.has({result}, 3, kSize);
  }));
  CHECK(b.finish<int>() == 0);
}

}  // namespace weft::hmem_test
