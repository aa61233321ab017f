#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>

#include "tests/rdm/medium.hpp"

namespace weft::rdm::test {

class FakeChannel;
class FakeLink;

// A medium in this process's memory, with no thread and no clock. It delays, refuses and breaks on
// command.
class FakeNetwork final : public Medium {
 public:
  // How a link takes back the keys of a large send.
  enum class Revocation : uint8_t { kAtOnce, kAsWork, kByPeer };

  FakeNetwork();
  ~FakeNetwork() override;

  std::unique_ptr<Transport> open_transport() override;
  Segment share(std::span<std::byte> memory) override;
  std::unique_ptr<Channel> open_channel(const PeerName& name, ProgressSource& engine);

  // A link's work is carried out in order, and acknowledged in order, and so are attempts to
  // connect. This takes one step of whichever of those `choice` picks, and returns false if none
  // has any.
  bool step(size_t choice = 0);
  void run() {
    while (step()) {
    }
  }
  // Breaks the end of a link that `choice` picks, and loses its work and acknowledgements. False if
  // there is none.
  bool break_link(size_t choice = 0, bool tells_other_end = true);
  bool break_side_link(size_t choice = 0, bool tells_other_end = true);
  size_t open_links() const;  // each end counts
  size_t open_keys() const { return keys_.size(); }

  // Which end's port of a link cannot reach the memory of RMA.
  enum class Unreached : uint8_t { kNeither, kInitiator, kTarget };

  // New links and transports get these.
  LinkLimits limits{.device = "fake",
                    .eager_size = kLeastEagerSize,
                    .inject_bound = 65,
                    .send_credits = kLeastCredits,
                    .receive_credits = kLeastCredits,
                    .batch_length = 4,
                    .completes_on_arrival = true};
  std::function<Unreached()> unreached = [] { return Unreached::kNeither; };  // for each end
  Options options{
      .linger = {}, .unexpected_megabytes = 1, .most_associations = 100, .serves_atomics = true};

  bool delayed = false;     // work waits for step()
  size_t refusals = 0;      // so many calls answer kAgain
  bool reaches_all = true;  // otherwise connect() gives FI_EHOSTUNREACH
  bool is_cut = false;      // every attempt to connect runs out of time
  bool takes_handovers = true;
  bool exposes = true;
  bool pins = true;
  size_t side_links = 0;  // that each end of a main link gets, if `limits` has a least_stripe
  uint16_t side_speed = 1;
  bool knows_keys = true;
  Revocation revocation = Revocation::kAtOnce;

  // Is shown each packet as a poll hands it over.
  std::function<void(const PeerName& from, const PeerName& to, const Header& header)> tap;
  std::function<void(const Segment& written)> on_write;
  size_t keep_alives = 0;
  size_t bytes_on_mains = 0;  // that reads and writes were asked to move
  size_t bytes_on_sides = 0;
  int side_watchers = 0;
  bool overrun = false;  // a link has had more packets waiting than its credits allow

 private:
  friend FakeChannel;
  friend FakeLink;

  struct Dial {
    PeerName from;
    PeerName to;
    AssociationId association = 0;  // unless it is for a new one
    Packets early{};
    std::vector<std::byte> handover{};
  };

  void run_unless_delayed() {
    if (!delayed) run();
  }
  void answer_first_dial();
  void add_side_links(FakeLink& main);
  // Removes the attempt in the other direction, if there is one.
  Dial take_crossing(const Dial& dial);
  void connect(std::array<Dial, 2> sides);
  // Null unless a key covers the segment.
  std::byte* reach(const Segment& segment) const;

  std::map<PeerName, FakeChannel*> channels_;
  std::deque<Dial> dials_;
  std::list<FakeLink> links_;
  std::map<uint64_t, std::span<std::byte>> keys_;
  uint64_t last_key_ = 0;
  uint32_t last_side_name_ = 0;
  AssociationId last_association_ = 0;
  uint16_t last_port_ = 0;
};

// An endpoint's channels on these networks, in this order.
std::unique_ptr<Transport> open_fake_transport(std::vector<FakeNetwork*> networks, uint16_t port);

}  // namespace weft::rdm::test
