// When FI_HMEM is offered, what its options do, and what a mistake or a failure costs.

#include "tests/hmem/party.hpp"
#include "tests/support/skip.hpp"

namespace weft::hmem_test {
namespace {

constexpr size_t kMegabyte = 1'000'000;

uint64_t caps_for(faults::Process& process, const Recipe& recipe) {
  return process.call([=](faults::Resident& /*none*/) {
    const faults::OwnedInfo info = Client::offers(recipe, faults::host_address());
    return info ? info->caps : 0;
  });
}

template <class T>
int try_option(const Environment& environment, const Recipe& recipe, int name, T value) {
  return faults::Process(environment).call([=](faults::Resident& /*none*/) {
    return Client(recipe).set_option(name, value);
  });
}

template <int Mode>
void set_p2p(Client& self) {
  faults::succeed(self.set_option(FI_OPT_FI_HMEM_P2P, Mode), "FI_OPT_FI_HMEM_P2P");
}

}  // namespace

TEST_CASE("a program that does not ask for FI_HMEM gets neither it nor a runtime", "[stand-in]") {
  faults::Process process;
  CHECK((caps_for(process, {.caps = 0}) & (FI_HMEM | FI_TAGGED)) == FI_TAGGED);
  CHECK((caps_for(process, {.caps = FI_TAGGED}) & (FI_HMEM | FI_TAGGED)) == FI_TAGGED);
  CHECK_FALSE(process.call([](faults::Resident& resident) {
    resident.node.emplace();
    return is_loaded(FI_HMEM_CUDA) || is_loaded(FI_HMEM_ROCR);
  }));
  CHECK((caps_for(process, {}) & FI_HMEM) != 0);
  CHECK(caps_for(process, {.caps = FI_HMEM | FI_MSG, .type = FI_EP_DGRAM}) == 0);
}

TEST_CASE("without a runtime, FI_HMEM is only for dmabufs that the NIC takes", "[no-gpu]") {
  const bool takes_dmabufs = GENERATE(true, false);
  faults::Process process(takes_dmabufs ? Environment() : Environment{"SOFTVERBS_PROFILE=minimal"});
  CHECK(caps_for(process, {}) == 0);
  constexpr Recipe kLater{.version = FI_VERSION(1, 20)};
  const bool is_offered = caps_for(process, kLater) != 0;
  CHECK(is_offered == (takes_dmabufs && fi_version() >= kLater.version));
  if (!is_offered) return;
  CHECK(process.call([=](faults::Resident& /*none*/) {
    const faults::OwnedInfo info = Client::offers(kLater, faults::host_address());
    faults::Objects objects;
    auto* fabric = objects.open<fid_fabric>(
        "fi_fabric", [&](auto** out) { return fi_fabric(info->fabric_attr, out, nullptr); });
    auto* domain = objects.open<fid_domain>(
        "fi_domain", [&](auto** out) { return fi_domain(fabric, info.get(), out, nullptr); });
    const iovec memory{&objects, 8};
    const fi_mr_attr attr{.mr_iov = &memory, .iov_count = 1, .iface = FI_HMEM_CUDA};
    fid_mr* region = nullptr;
    return fi_mr_regattr(domain, &attr, 0, &region);
  }) == -FI_ENOSYS);
  CHECK(process.count_in_log("libcuda.so.1 cannot be loaded") == 1);
}

TEST_CASE("an option that cannot be met is refused", "[stand-in]") {
  const Environment no_path =
      GENERATE(as<Environment>{}, Environment{"SOFTVERBS_PROFILE=minimal"},
               Environment{"SOFTVERBS_PROFILE=iwarp"}, Environment{"FI_HMEM_DISABLE_P2P=1"});
  CHECK(try_option<int>(no_path, {}, FI_OPT_FI_HMEM_P2P, FI_HMEM_P2P_REQUIRED) == -FI_EOPNOTSUPP);
  CHECK(try_option<int>(no_path, {}, FI_OPT_FI_HMEM_P2P, FI_HMEM_P2P_PREFERRED) == 0);
  CHECK(try_option(no_path, {}, kCudaApiPermitted, false) == -FI_EOPNOTSUPP);
  CHECK(try_option(kOnNic, {.mr_mode = kRmaModes}, kCudaApiPermitted, false) == -FI_EOPNOTSUPP);
  CHECK(try_option(kOnNic, {}, FI_OPT_FI_HMEM_P2P, 9) == -FI_EINVAL);
  CHECK(try_option(kOnNic, {.caps = FI_TAGGED}, kCudaApiPermitted, false) == -FI_ENOPROTOOPT);
}

TEST_CASE("FI_HMEM_P2P_DISABLED keeps the NIC off an endpoint's buffers", "[stand-in]") {
  const Environment environment = GENERATE(as<Environment>{}, kOnNic, kOnOneHost);
  Party a(environment, {}, set_p2p<FI_HMEM_P2P_DISABLED>);
  Party b(environment, {}, set_p2p<FI_HMEM_P2P_DISABLED>);
  for (const size_t size : {size_t{8}, kMegabyte}) {
    const Moved moved = send(a, {a.on_device(size)}, b, {b.on_device(size)});
    CHECK((moved.succeeded() && moved.initiator.counts.host_bytes == size &&
           moved.target.counts.host_bytes == size));
  }
}

TEST_CASE("FI_HMEM_P2P_REQUIRED fails a transfer that the NIC cannot make", "[stand-in]") {
  Party a(kOnNic, {}, set_p2p<FI_HMEM_P2P_REQUIRED>);
  Party b(kOnNic);
  const Buffer managed = a.allocate(Place::kManaged, kMegabyte);
  const fi_addr_t peer = a.index_of(b);
  CHECK(a.with([=](Client& self) { return self.send({managed}, peer); }) == FI_EOPNOTSUPP);
  const Moved moved = send(a, {a.on_device(kMegabyte)}, b, {b.on_device(kMegabyte)});
  CHECK((moved.succeeded() && moved.initiator.counts.calls == 0));
}

TEST_CASE("a bad registration says why", "[stand-in][any-gpu]") {
  Party a(kOnNic);
  const auto status_of = [&](Place place, Recipe by, size_t excess = 0, bool is_freed = false) {
    return a.with([=](Client& self) {
      Buffer buffer = self.allocate_only(place, 4 << 20);
      if (is_freed) self.release(buffer);
      buffer.memory.iov_len += excess;
      return self.try_register(buffer, by);
    });
  };
  CHECK(status_of(Place::kDevice, {}, size_t{1} << 40) == -FI_EFAULT);
  CHECK(a.count_in_log("beyond its allocation") == 1);
  CHECK(status_of(Place::kDevice, {.flags = FI_HMEM_DEVICE_ONLY}, 0, true) == -FI_EFAULT);
  CHECK(status_of(Place::kDevice, {}, 0, true) == -FI_EFAULT);
  CHECK(status_of(Place::kHost, {.flags = FI_HMEM_DEVICE_ONLY}) == -FI_EFAULT);
  CHECK(status_of(Place::kManaged, {.flags = FI_HMEM_DEVICE_ONLY}) == -FI_EINVAL);
  CHECK(a.count_in_log("is managed memory") == 1);
  CHECK(status_of(Place::kHost, {.flags = kDmabufFlag}) == -EBADF);
  CHECK(status_of(Place::kDevice, {.label = FI_HMEM_ZE}) == -FI_ENOSYS);
  CHECK(a.count_in_log("needs FI_MR_DMABUF") == 1);
  CHECK(status_of(Place::kHost, {.flags = FI_HMEM_HOST_ALLOC}) == 0);
}

TEST_CASE("a buffer that leaves its device memory fails alone", "[stand-in]") {
  const Recipe recipe = GENERATE(Recipe{}, Recipe{.mr_mode = kRmaModes, .access = 0});
  Party a(kOnNic, recipe);
  Party b(kOnNic, recipe);
  const Buffer good = a.on_device(100);
  Buffer bad = good;
  ++bad.memory.iov_len;
  const fi_addr_t peer = a.index_of(b);
  CHECK(a.with([=](Client& self) { return self.send({bad}, peer); }) == FI_EFAULT);
  CHECK(a.with([=](Client& self) { return self.post_receive({bad}); }) == FI_EFAULT);
  CHECK(send(a, {good}, b, {b.on_device(100)}).succeeded());
}

TEST_CASE("a copy that finds no device memory fails its own transfer, at both ends", "[stand-in]") {
  const Environment staged{"STAND_IN_GPU=no_dmabuf"};
  Party a(staged);
  Party b(staged);
  const auto errors = [](const Moved& moved) {
    return std::pair(moved.initiator.error, moved.target.error);
  };
  const Buffer local = a.on_device(kMegabyte);
  const Buffer remote = b.on_device(kMegabyte);
  const Buffer small = a.on_device(8);
  CHECK(send(a, {small}, b, {remote}, {.initiators_failure = 1}).initiator.error == FI_ENOMEM);
  CHECK(send(a, {small}, b, {remote}, {.targets_failure = 1}).target.error == FI_ENOMEM);
  CHECK(errors(send(a, {small}, b, {remote}, {.flags = FI_MATCH_COMPLETE, .targets_failure = 1})) ==
        std::pair(FI_EREMOTEIO, FI_ENOMEM));
  for (const size_t nth : {1, 3, 4}) {
    CAPTURE(nth);
    CHECK(errors(send(a, {local}, b, {remote}, {.initiators_failure = nth})) ==
          std::pair(FI_ENOMEM, FI_EREMOTEIO));
    CHECK(errors(send(a, {local}, b, {remote}, {.targets_failure = nth})) ==
          std::pair(FI_EREMOTEIO, FI_ENOMEM));
    for (const uint64_t direction : {FI_WRITE, FI_READ}) {
      CHECK(access(direction, a, {local}, b, remote, {.initiators_failure = nth}).initiator.error ==
            FI_ENOMEM);
      CHECK(access(direction, a, {local}, b, remote, {.targets_failure = nth}).initiator.error ==
            FI_EREMOTEIO);
    }
    CHECK(send(a, {local}, b, {remote}).succeeded());
  }
  CHECK(a.count_in_log("CUDA_ERROR_OUT_OF_MEMORY") == 10);
}

TEST_CASE("so does one between two GPUs", "[stand-in]") {
  Party a(kOnOneHost);
  Party b(kOnOneHost);
  const Buffer local = a.on_device(kMegabyte);
  const Buffer remote = b.on_device(kMegabyte);
  const Moved sent = send(a, {local}, b, {remote}, {.targets_failure = 1});
  CHECK((sent.initiator.error == FI_EREMOTEIO && sent.target.error == FI_ENOMEM));
  CHECK(access(FI_WRITE, a, {local}, b, remote, {.targets_failure = 1}).initiator.error ==
        FI_EREMOTEIO);
  CHECK(access(FI_READ, a, {local}, b, remote, {.initiators_failure = 1}).initiator.error ==
        FI_ENOMEM);
  CHECK(send(a, {local}, b, {remote}).succeeded());
}

}  // namespace weft::hmem_test
