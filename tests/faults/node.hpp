#pragma once

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>

#include <functional>
#include <memory>
#include <string>

#include "tests/faults/ledger.hpp"
#include "util/address.hpp"

namespace weft::faults {

// From FI_WEFT_DEVICE and WEFT_TEST_ADDRESS, or else soft0 and loopback.
std::string device_name();
inline bool on_soft0() { return device_name() == "soft0"; }
// With WEFT_TEST_SHARED_MEMORY=1, RDM peers are reached as they are by default.
bool through_shared_memory();
const char* host_address();
Address with_host(const char* host, uint16_t port);
Address address_of(fid* endpoint);
uint64_t number_or(const char* variable, uint64_t otherwise);

// Calls `done` until it holds, and throws after kPatience. Returns how long that took, less any
// time for which the process was kept off the CPU, so that load does not add to it.
Milliseconds await(const char* what, const std::function<bool()>& done);

struct Shape {
  fi_ep_type type = FI_EP_RDM;
  uint16_t port = 0;
  bool served = false;  // RMA passes through the target's CPU
  bool automatic = false;
  size_t window = kLarge;
  size_t receives = 0;    // the default
  size_t lock_limit = 0;  // if set, ulimit -l in bytes, with no exemption for root
  uint64_t order = 0;
};

struct Event {
  uint32_t type = 0;
  int error = 0;
  const fid* about = nullptr;
  uint64_t data = 0;  // of FI_NOTIFY
};

using OwnedInfo = std::unique_ptr<fi_info, void (*)(fi_info*)>;
OwnedInfo find_info(const Shape& shape);

// Closes its objects, last first.
class Objects {
 public:
  Objects() = default;
  Objects(const Objects&) = delete;
  ~Objects();

  // `call` is given the place for the new object.
  template <class T, class Call>
  T* open(const char* what, Call call) {
    T* object = nullptr;
    all.reserve(all.size() + 1);
    succeed(call(&object), what);
    all.push_back(&object->fid);
    return object;
  }
  void close(fid* object) { succeed(try_close(object), "fi_close"); }
  int try_close(fid* object);

  std::vector<fid*> all;
};

// An endpoint with all that it needs, and a window. A MSG node gets its endpoint by connecting.
class Node {
 public:
  explicit Node(const Shape& shape = {});

  // Another one on the same queues, which takes the place of `ep`.
  fid_ep* add_endpoint(fi_info* from = nullptr);
  Address name() const;
  fi_addr_t insert(const Address& address) const;

  Address listen();
  void connect(const Address& address);
  // Takes the next event, which must be a request.
  void accept();
  std::optional<Event> poll_event();
  Event next_event();

  Ticket post(Operation operation);
  bool drive() { return ledger.collect(cq); }
  Outcome wait(Ticket ticket);
  Outcome run(const Operation& operation) { return wait(post(operation)); }
  // Until every operation has ended. Returns how long that took.
  Milliseconds wait_for_all();

  // What the device may still be using is declared first, and so outlives it.
  Ledger ledger;
  std::vector<uint8_t> memory;
  OwnedInfo info;
  OwnedInfo request{nullptr, fi_freeinfo};
  Objects objects;
  fid_fabric* fabric = nullptr;
  fid_eq* eq = nullptr;
  fid_domain* domain = nullptr;
  fid_cq* cq = nullptr;
  fid_av* av = nullptr;
  fid_pep* listener = nullptr;
  fid_ep* ep = nullptr;
  Window window;

 private:
  void open_window(const Shape& shape);
};

}  // namespace weft::faults
