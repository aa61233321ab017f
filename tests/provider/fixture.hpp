#pragma once

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include <memory>
#include <string>
#include <vector>

#include "softverbs/profile.hpp"
#include "tests/support/soft_peer.hpp"

// What weft does beyond the man pages, through the public API, on soft0 and loopback.
// FI_PROVIDER_PATH must name the plug-in's folder, and FI_LOG_LEVEL must be warn.
namespace weft::test {

// Sets an environment variable for a scope.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  ~Variable() { unsetenv(name_); }

 private:
  const char* name_;
};

using OwnedInfo = std::unique_ptr<fi_info, void (*)(fi_info*)>;

OwnedInfo make_hints(fi_ep_type type, const char* provider = "weft");
// Null if there is none.
OwnedInfo query(const fi_info* hints, uint16_t port = 0, uint32_t version = FI_VERSION(1, 17));

Address name_of(fid* endpoint);

// Everything up to a CQ. It closes what is added to `opened`, last first.
class Stack {
 public:
  explicit Stack(OwnedInfo from);
  ~Stack();

  // The next entry, whether a success (`err` is 0) or not. It also drives `other`.
  fi_cq_err_entry next(const Stack* other = nullptr) const;
  void drive() const { fi_cq_read(cq, nullptr, 0); }

  OwnedInfo info;
  fid_fabric* fabric = nullptr;
  fid_domain* domain = nullptr;
  fid_cq* cq = nullptr;
  std::vector<fid*> opened;
};

class Rdm : public Stack {
 public:
  explicit Rdm(uint16_t port = 0, uint32_t version = FI_VERSION(1, 17));
  explicit Rdm(OwnedInfo from);

  // Another one, on the same AV and CQ.
  fid_ep* add_endpoint();
  Address name() const { return name_of(&ep->fid); }
  fi_addr_t insert(const Address& address) const;
  // Sends `size` bytes to `to`, and checks them there.
  void deliver(const Rdm& to, fi_addr_t address, size_t size) const;

  fid_av* av = nullptr;
  fid_ep* ep = nullptr;
};

// soft0's profile, less the features that its driver gets wrong.
inline softverbs::Profile usable_profile() {
  softverbs::Profile usable = softverbs::profile();
  usable.shared_receives = usable.shared_receives && !usable.dies_on_srq_flush;
  usable.atomics = usable.atomics && !usable.adds_swap_operand;
  usable.immediates = usable.immediates && !usable.hides_write_immediate;
  usable.max_inline = usable.garbles_inline_data ? 0 : usable.max_inline / 16 * 16;
  usable.max_message = std::min<decltype(usable.max_message)>(usable.max_message, INT32_MAX);
  return usable;
}

}  // namespace weft::test
