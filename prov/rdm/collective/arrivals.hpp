#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "prov/rdm/association.hpp"

namespace weft::rdm::collective {

// A copy of a kCollective, or of a kRts with that flag.
struct Arrival {
  Association* from;  // null once it has ended
  Header header;
  std::vector<std::byte> payload;
  bool is_orphan = false;  // whether that ended in failure
};

// The messages of collectives that no step has taken yet. They are kept apart from the Matcher's,
// so no receive or probe of the application's can see them. A group runs one operation at a time,
// so a step simply takes the oldest message with its group's tag from its member.
class Arrivals {
 public:
  // A sender that exceeds `allowance` bytes loses its association.
  explicit Arrivals(size_t allowance) noexcept : allowance_(allowance) {}

  void keep(Association& from, const Header& header, Bytes payload);
  std::optional<Arrival> take(const PeerName& sender, uint64_t tag) noexcept;
  // For when a link has closed: the large messages that it has offered can no longer be read.
  void forget_keys(const PeerName& sender, const Association& from) noexcept;
  // The association has ended. Its messages stay.
  void forget(const PeerName& sender, const Association& from, bool has_failed) noexcept;
  // Tells the senders of the large ones.
  void drop_if(const std::function<bool(const Arrival&)>& is_unwanted) noexcept;
  static void decline(Association& from, const Header& header) noexcept;

 private:
  struct Sender {
    std::multimap<uint64_t, Arrival> by_tag;  // equal tags stay in their order
    size_t bytes = 0;
  };

  template <class Fn>
  void for_each_from(const PeerName& sender, const Association& from, Fn visit) noexcept;

  size_t allowance_;
  std::map<PeerName, Sender> senders_;
};

}  // namespace weft::rdm::collective
