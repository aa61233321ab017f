#pragma once

#include <deque>
#include <set>

#include "core/progress.hpp"
#include "tests/rdm/medium.hpp"
#include "tests/rdm/pattern.hpp"
#include "tests/support/process.hpp"

namespace weft::rdm::test {

// A channel with no protocol on it. It records the channel's events, and checks their order.
class ChannelEnd final : public ProgressSource {
 public:
  // A kCompleted is recorded once for each operation.
  struct Seen {
    Event::Kind kind;
    Link* link;
    Status status = Status::kOk;
    Header header{};
    Buffer payload{};
    PeerName peer{};
    size_t sent_early = 0;
    Context* operation = nullptr;
    AssociationId association = 0;
    bool resumes = false;
    Outcome outcome{};  // these two are of a kClosed
    Packets unconfirmed{};
  };

  explicit ChannelEnd(Medium& medium);
  ~ChannelEnd();

  PeerName name() const { return {transport_->name()}; }
  Channel& channel() const { return *channels_[0]; }

  // One poll of the channel. Returns whether it said `more`.
  bool poll();
  void progress() override {
    while (poll()) {
    }
  }
  // Polls both ends until this one has an event, which must be of this kind.
  Seen expect(Event::Kind kind, ChannelEnd* other = nullptr);
  // Connects to `other`, and returns the link at each end.
  std::pair<Link*, Link*> connect(ChannelEnd& other);

  // These last as long as the end. The second has an Access to `remote`.
  Context& operation(uint64_t flags, std::span<std::byte> buffer = {});
  Context& operation(uint64_t flags, std::span<std::byte> buffer, const Segment& remote);

  // Repeats a call of a link, with polls, while it answers kAgain.
  template <class Fn>
  Status retry(Fn call) {
    Status status = Status::kAgain;
    REQUIRE(weft::test::eventually(
        [&] { return (status = call()) != Status::kAgain || (poll(), false); }));
    return status;
  }
  void send(Link& link, uint64_t tag, const Buffer& payload = {}, Context* completes = nullptr);

  std::deque<Seen> seen;
  AssociationId association = 0;  // of the last kConnected

 private:
  bool rearm_and_poll() override;
  void record(const Event& event);

  Progress progress_{LockKind::kNoop};
  std::unique_ptr<Transport> transport_;
  Channels channels_;
  std::set<Link*> open_;
};

}  // namespace weft::rdm::test
