#pragma once

#include <map>

#include "core/info.hpp"
#include "core/regions.hpp"
#include "prov/verbs/msg/region_key.hpp"
#include "prov/verbs/msg/relay_gate.hpp"
#include "util/thread.hpp"

namespace weft::verbs::msg {

// Carries what a MSG connection cannot, as it has no room for packets of weft's own. That is access
// to device memory that the target's NIC does not reach, and the follow-up to a NIC's write: the
// target makes the data visible on its devices, and takes any CQ data. They go between two hidden
// RDM endpoints, each with a domain and a thread of its own.
//
// Any thread may call it, under the MSG domain's lock or not.
class Relay {
 public:
  // One operation, with copies of its buffers, so that it may outlast its endpoint. It is a
  // follow-up, unless the relay carries the operation.
  struct Job {
    Job(const Transfer& call, const Access& target);

    std::vector<std::byte> data;  // what is written, or the operand, or what is read
    uint64_t compare = 0;
    iovec buffer{};
    Transfer transfer{};
    Access access{};
    std::atomic<Status> status{Status::kAgain};
  };

  // `offer` is for RDM on the MSG domain's device. The last three are that domain's.
  Relay(fid_fabric& fabric, Info offer, DomainEngine& engine, RelayGate& gate,
        hmem::Memory* devices);

  // A follow-up starts from a poll, which need not come after an injected write.
  static bool carries(const Transfer& transfer, const Access& access) noexcept {
    constexpr uint64_t kInjectedData = FI_INJECT | FI_WRITE | FI_REMOTE_CQ_DATA;
    const RegionKey key = RegionKey::of(access.remote_from(0).key);
    return key.has(RegionKey::kBeyondNic) || (key.has(RegionKey::kCqDataTakesNoReceive) &&
                                              (transfer.flags & kInjectedData) == kInjectedData);
  }

  uint16_t port() const noexcept { return port_; }
  // Serves a region until the result is destroyed. It numbers the key of one beyond the NIC.
  std::unique_ptr<Attachment> expose(const Regions::Region& region, RegionKey& key);

  // These throw if they cannot. `peer` is the far end of the connection, and `pass` is this one.
  // The domain's engine is woken to flush when a job gets its status.
  std::shared_ptr<Job> prepare(const Transfer& transfer, const Access& access, const Address& peer,
                               const RelayGate::Pass& pass);
  void start(const std::shared_ptr<Job>& job);

 private:
  struct Closer {
    void operator()(auto* object) const noexcept { fi_close(&object->fid); }
  };
  template <class T>
  using Owned = std::unique_ptr<T, Closer>;
  struct Listing;

  fi_addr_t index_of(const Address& relay);
  void collect() noexcept;

  DomainEngine& engine_;
  Info info_;
  Owned<fid_domain> domain_;
  Owned<fid_av> av_;
  Owned<fid_cq> cq_;
  std::mutex mutex_;
  std::unordered_map<void*, std::shared_ptr<Job>> jobs_;
  std::map<Address, fi_addr_t> peers_;
  Owned<fid_ep> endpoint_;
  uint16_t port_ = 0;
  std::atomic<uint32_t> last_number_{0};
  std::optional<ServiceLoop> loop_;
};

}  // namespace weft::verbs::msg
