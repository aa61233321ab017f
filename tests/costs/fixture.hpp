#pragma once

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <optional>

#include "tests/costs/meter.hpp"
#include "tests/memory/host.hpp"
#include "tests/memory/opened.hpp"
#include "tests/memory/pages.hpp"
#include "tests/support/process.hpp"
#include "util/address.hpp"

// RDM endpoints, through the public API.
namespace weft::cost_test {

using namespace memory_test;

// FI_OPT_SHARED_MEMORY_PERMITTED, which older headers lack.
inline constexpr int kSharedMemoryPermitted = 11;

// Runs `body` in a process of its own, with weft's default sizes and no keep-alives. `devices` is
// for FI_WEFT_DEVICE, or null for all.
void on_devices(const char* devices, const std::function<void()>& body);
// With the stand-in NIC alone.
void on_nic(const std::function<void()>& body);

// Prints a count, if WEFT_TEST_FIGURES is set.
void show_figure(const std::string& what, size_t count);

// On the first device, with one AV for all of its endpoints.
struct Domain {
  explicit Domain(fi_threading threading = FI_THREAD_DOMAIN,
                  fi_progress progress = FI_PROGRESS_MANUAL);

  fi_addr_t insert(const Address& name) const;

  const std::unique_ptr<fi_info, void (*)(fi_info*)> info;
  Opened<fid_fabric> fabric;
  Opened<fid_domain> domain;
  Opened<fid_av> av;
};

// Where a peer finds registered memory.
struct Remote {
  uint64_t address;
  uint64_t key;
};

// Zeroed memory that peers may read and write.
struct Target {
  Target(const Domain& domain, size_t size);

  Remote at(size_t offset) const { return {address_of(pages) + offset, fi_mr_key(region.get())}; }

  const Pages pages;
  const Opened<fid_mr> region;
};

struct Setup {
  bool scalable = false;
  bool enabled = true;
  bool two_cqs = false;  // one for each direction
  fid_cq* cq = nullptr;  // another endpoint's, in place of its own
  uint16_t port = 0;
};

class Endpoint {
 public:
  explicit Endpoint(const Domain& domain, const Setup& setup = {});

  void enable();
  Address name() const;
  int permit_shared_memory(bool permitted) const;
  bool permits_shared_memory() const;

  // An operation's context is its buffer. These return what the call does, and ask for a
  // completion unless `flags` has FI_INJECT.
  ssize_t send(fi_addr_t to, Span from, uint64_t flags = 0, uint64_t tag = 0) const;
  ssize_t write(fi_addr_t to, Span from, Remote remote, uint64_t flags = 0) const;
  void receive(Span to, uint64_t tag = 0) const;

  // Moves what the CQs have, errors too, to `sent` and `received`.
  void poll();

  fid_cq* tx_cq;
  fid_cq* rx_cq;
  fid_ep* ep;
  fid_ep* tx;  // these two are `ep`, unless that is scalable
  fid_ep* rx;
  fi_addr_t address = FI_ADDR_NOTAVAIL;  // in the domain's AV, once enabled
  std::vector<fi_cq_err_entry> sent;
  std::vector<fi_cq_err_entry> received;

 private:
  void open_contexts();
  void bind_cqs() const;

  const Domain& domain_;
  std::vector<Opened<fid_cq>> cqs_;
  Opened<fid_ep> endpoint_;
  std::vector<Opened<fid_ep>> contexts_;
};

// Polls both until `from` has as many completions of sends, and `to` of receives. Requires that all
// are successes, and forgets them.
void complete(Endpoint& from, size_t sends, Endpoint& to, size_t receives);
// Sends one message, checks it, and lets both sides fall quiet.
void deliver(Endpoint& from, Endpoint& to, size_t size = 8);

// Two connected endpoints on the NIC, with nothing yet on the meter.
struct Link {
  explicit Link(const Setup& setup = {});

  const Domain domain;
  Endpoint sender;
  Endpoint receiver{domain};
  uint32_t sender_qp;
  uint32_t receiver_qp;
};

// Messages that all differ, and a place for each to arrive in.
class Batch {
 public:
  Batch(size_t count, size_t size);

  void post_receives(const Endpoint& receiver) const;
  // Whether each of the first `count` is in its own place, which shows that they came in order.
  bool arrived(size_t count) const;
  bool arrived() const { return arrived(messages.size()); }

 private:
  const Pages source_;
  const Pages sink_;
  std::vector<unsigned> patterns_;

 public:
  const Spans messages;
  const Spans places;
};

}  // namespace weft::cost_test
