#pragma once

#include <map>

#include "tests/hmem/client.hpp"
#include "tests/support/catch.hpp"

namespace weft::hmem_test {

using faults::Environment;

// For the environment of both ends.
inline const Environment kOnNic{};
inline const Environment kOnOneHost{"FI_WEFT_DEVICE="};

inline std::optional<Client> client;  // in each child

// A process with a client, which makes progress only during a call.
class Party : public faults::Process {
 public:
  // `prepare` is given the client before its endpoint is enabled. `first` comes before all else.
  explicit Party(const Environment& environment, const Recipe& recipe = {},
                 void (*prepare)(Client&) = nullptr, void (*first)() = nullptr);
  ~Party();

  template <class Fn>
  auto with(Fn fn) {
    return call([fn](faults::Resident& /*none*/) { return fn(*client); });
  }
  template <class Fn>
  void begin(Fn fn) {
    start([fn](faults::Resident& /*none*/) { return fn(*client); });
  }

  Buffer allocate(Place place, size_t size);
  Buffer on_device(size_t size) { return allocate(Place::kDevice, size); }
  fi_addr_t index_of(const Party& peer);

  Address name;

 private:
  std::map<Address, fi_addr_t> indices_;
};

// What one end has seen of a transfer. The counts leave out the test's own copies.
struct End {
  int error;
  bool has_data;
  Counts counts;
};
struct Moved {
  bool succeeded() const {
    return initiator.error == 0 && target.error == 0 && initiator.has_data && target.has_data;
  }

  End initiator;
  End target;
};

struct Manner {
  bool is_unexpected = false;
  uint64_t flags = 0;                     // of a send
  uint64_t level = FI_DELIVERY_COMPLETE;  // of a write
  // Which of the copies that weft makes at each end fails, from 1.
  size_t initiators_failure = 0;
  size_t targets_failure = 0;
};

Moved send(Party& from, const Layout& source, Party& to, const Layout& sink, Manner manner = {});
// FI_READ or FI_WRITE, on the whole of a region.
Moved access(uint64_t direction, Party& from, const Layout& local, Party& to, const Buffer& region,
             Manner manner = {});

}  // namespace weft::hmem_test
