#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "operation.hpp"

namespace weft::python {

// The messages that the provider has given up, and that no receive has. The endpoint's mutex guards
// them.
class Returned {
  // One sender's messages sort in the order sent. Tickets order those of a sender that is not this
  // module, which have no sequence numbers.
  using Order = std::pair<uint64_t, uint64_t>;
  using Messages = std::multimap<Order, Message>;

 public:
  using Entry = Messages::iterator;

  explicit Returned(const Peers& peers) noexcept : peers_(peers) {}

  void add(Message&& message);
  // The earliest that the receive matches. One that has a message wants only an earlier one from
  // the same sender.
  std::optional<Entry> find(const Operation& receive);
  Message take(Entry entry) { return std::move(messages_.extract(entry).mapped()); }
  void estrange(const Peer& peer);

  bool may_share_sender(const Completion& one, const Completion& other) const;

 private:
  std::string address_of(const Completion& message) const;

  const Peers& peers_;
  Messages messages_;
};

}  // namespace weft::python
