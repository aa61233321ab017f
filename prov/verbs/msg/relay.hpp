#pragma once

#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "core/context.hpp"
#include "core/info.hpp"
#include "prov/verbs/domain_engine.hpp"
#include "prov/verbs/msg/notices.hpp"
#include "util/address.hpp"
#include "util/fd.hpp"

namespace weft::verbs::msg {

// Carries what a MSG connection cannot, as it has no room for packets of weft's own: access to
// device memory that the target's NIC does not reach, and writes whose CQ data must take no
// receive. They go between two hidden RDM endpoints, each with a domain and a thread of its own.
// The key of such a region has the port of its relay.
//
// Any thread may call it, under the MSG domain's lock or not.
class Relay {
 public:
  // One operation, with copies of its buffers, so that it may outlast its endpoint.
  struct Job {
    Job(const Transfer& transfer, const Access& access);

    std::vector<std::byte> data;  // what is written, or the operand, or what is read
    uint64_t compare = 0;
    bool takes_receive;  // with its CQ data. That follows on the connection, in a write of no bytes
    std::atomic<Status> status{Status::kAgain};
  };

  // `offer` is for RDM on the MSG domain's device. The last two are that domain's.
  Relay(fid_fabric& fabric, Info offer, DomainEngine& engine, Notices& notices);
  ~Relay();

  static bool takes(const Transfer& transfer, const Access& access) noexcept;
  // These give a region its key, which works until the result is destroyed. The first is for device
  // memory. The second adds to the NIC's key, which then serves all but writes with CQ data.
  std::unique_ptr<Attachment> expose(const fi_mr_attr& attr, uint64_t flags, uint64_t& key);
  std::unique_ptr<Attachment> expose_for_cq_data(const iovec& memory, uint64_t& key);

  // `peer` and `peers_qp` are the far end of the connection. It throws if it cannot start. The
  // domain's engine is woken to flush when a job gets its status, and when a notice comes.
  std::shared_ptr<Job> start(const Transfer& transfer, const Access& access, const Address& peer,
                             uint32_t peers_qp);
  // Gives jobs their statuses, and the domain its notices, without waiting for the thread. A
  // write's notice is there to collect before its initiator hears that it is done.
  void collect() noexcept;

 private:
  struct Closer {
    void operator()(auto* object) const noexcept { fi_close(&object->fid); }
  };
  template <class T>
  using Owned = std::unique_ptr<T, Closer>;
  struct Region;
  struct Listing;

  fi_addr_t index_of(const Address& relay);
  void run() noexcept;

  fid_fabric& fabric_;
  DomainEngine& engine_;
  Notices& notices_;
  Info info_;
  Owned<fid_domain> domain_;
  Owned<fid_av> av_;
  Owned<fid_cq> cq_;
  std::mutex mutex_;
  std::unordered_map<void*, std::shared_ptr<Job>> jobs_;
  std::map<Address, fi_addr_t> peers_;
  Owned<fid_ep> endpoint_;
  uint16_t port_ = 0;
  std::atomic<bool> stopping_{false};
  Signal wake_;
  const pid_t owner_ = getpid();
  std::unique_ptr<std::thread> thread_;
};

}  // namespace weft::verbs::msg
