#pragma once

#include <map>
#include <thread>
#include <unordered_map>

#include "core/context.hpp"
#include "core/info.hpp"
#include "util/address.hpp"
#include "util/fd.hpp"

namespace weft::verbs {
class Domain;
}

namespace weft::verbs::msg {

// Carries a MSG domain's RMA and atomics on device memory that the target's NIC cannot reach. A MSG
// connection has no room for packets of weft's own, so they go between two hidden RDM endpoints,
// each in a domain and with a thread of its own. Such a region's key has the port of its relay.
//
// Any thread may call it, under the MSG domain's lock or not.
class Relay {
 public:
  // One operation, with copies of its buffers, so that it may outlast its endpoint.
  struct Job {
    Job(const Transfer& transfer, const Access& access);

    std::vector<std::byte> data;  // what is written, or the operand, or what is read
    uint64_t compare = 0;
    std::atomic<Status> status{Status::kAgain};
  };

  explicit Relay(Domain& domain);
  ~Relay();

  static bool serves(uint64_t key) noexcept;
  // Peers reach the region with `key` until the result is destroyed.
  std::unique_ptr<Attachment> expose(const fi_mr_attr& attr, uint64_t flags, uint64_t& key);

  // `from` and `to` are the ends of the connection. Once the job has a status, the domain's engine
  // is woken to flush. It throws if it cannot start.
  std::shared_ptr<Job> start(const Transfer& transfer, const Access& access, const Address& from,
                             const Address& to);
  // A write with CQ data is followed, on the connection, by one of no bytes with the same data.
  // This gives the length of the first, and zero if there was none.
  size_t take_length(const Address& from, const Address& to, uint32_t data);

 private:
  struct Closer {
    void operator()(auto* object) const noexcept { fi_close(&object->fid); }
  };
  template <class T>
  using Owned = std::unique_ptr<T, Closer>;
  struct Region;

  fi_addr_t index_of(const Address& relay);
  void collect() noexcept;
  void run() noexcept;

  Domain& served_;
  Info info_;
  Owned<fid_domain> domain_;
  Owned<fid_av> av_;
  Owned<fid_cq> cq_;
  std::mutex mutex_;
  std::unordered_map<void*, std::shared_ptr<Job>> jobs_;
  std::map<Address, fi_addr_t> peers_;
  std::multimap<uint64_t, size_t> lengths_;  // by the connection and the CQ data
  Owned<fid_ep> endpoint_;
  uint16_t port_ = 0;
  std::atomic<bool> stopping_{false};
  Signal wake_;
  const pid_t owner_ = getpid();
  std::unique_ptr<std::thread> thread_;
};

}  // namespace weft::verbs::msg
