#pragma once

#include <list>

#include "tests/rdm/node.hpp"

namespace weft::rdm::test {

// Matching as fi_tagged(3) defines it, in plain lists. It is told of each call and of each packet
// that a node takes, and in the end checks every completion. It throws for what is wrong.
class Model {
 public:
  struct Receive;

  struct Send {
    const Node* from;
    const Node* to;
    Message message;  // its seed is its number here
    const Call* call = nullptr;
    bool cancel_asked = false;
    bool arrived = false;
    bool withdrawn = false;
    uint32_t id = 0;  // on the wire
    Receive* receive = nullptr;
  };

  struct Receive {
    const Node* at;
    const Node* from;  // null for any
    size_t size;
    uint64_t tag;
    uint64_t ignore;
    const Call* call = nullptr;
    bool cancelled = false;
    Send* send = nullptr;
  };

  // Call these before the node's own call, which may poll.
  Send& add(Send send);
  Receive& add(Receive receive);
  void cancel(Receive& receive);
  void on_packet(const PeerName& from, const PeerName& to, const Header& header);

  // No send may end before its message has got as far as it asked.
  void check_progress() const;
  // For when every operation should have ended.
  void check_outcomes() const;

  const std::list<Send*>& unexpected() const { return unexpected_; }
  const std::list<Receive*>& posted() const { return posted_; }

  std::deque<Send> sends;
  std::deque<Receive> receives;
  bool links_broke = false;  // a packet may then come again, and must be ignored

 private:
  void on_arrival(Send& send);
  void check(const Send& send) const;
  void check(const Receive& receive) const;

  std::list<Send*> unexpected_;
  std::list<Receive*> posted_;
  std::map<std::pair<const Node*, const Node*>, uint64_t> last_arrived_;
};

}  // namespace weft::rdm::test
