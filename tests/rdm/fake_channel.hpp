#pragma once

#include <set>

#include "tests/rdm/fake_network.hpp"

namespace weft::rdm::test {

// One end of a link of a FakeNetwork.
class FakeLink final : public Link {
 public:
  FakeLink(FakeNetwork& network, FakeChannel& owner, const PeerName& to, AssociationId of);

  bool inject(const void* payload, size_t size, uint64_t first_word, uint64_t tag,
              uint64_t data) noexcept override;
  Status send(const Packet& packet) noexcept override;
  void begin_batch() noexcept override {}
  Status end_batch() noexcept override { return Status::kOk; }
  Status expose(Context& send, Exposure& exposure) noexcept override;
  bool try_revoke(Context& send) noexcept override;
  Status revoke(Context& send) noexcept override;
  bool pin(Context& operation) noexcept override;
  Status read(Context& operation) noexcept override;
  Status write(Context& operation, bool last) noexcept override;
  bool knows_keys(const Access& /*rma*/) noexcept override { return network_.knows_keys; }
  Status await_keys(const Access& /*rma*/) noexcept override { return Status::kNoMemory; }
  void widen() noexcept override;
  Status confirm(Context& operation) noexcept override;
  List<Context>& pending() noexcept override { return pending_; }
  uint64_t work_count() const noexcept override { return work_count_; }
  Status keep_alive(bool awaits) noexcept override;
  Status drain() noexcept override;
  void close() noexcept override;
  Outcome outcome() const noexcept override { return outcome_; }
  Packets unconfirmed() override;

  // For the network and the channel.
  void queue_packet(std::vector<std::byte> bytes, Context* completes = nullptr,
                    std::optional<uint64_t> revokes = {});
  // Each piece of work is first carried out, and later acknowledged.
  bool has_work() const { return carried_out_ < work_.size(); }
  void do_next_work();
  bool awaits_acknowledgement() const { return carried_out_ != 0; }
  void acknowledge_next();
  // The other end finds out at once, or else when it next has work.
  void sever(Status cause, bool tells_other_end = true);

  void become_side(FakeLink& of, Side whose, uint32_t name);

  FakeChannel& channel;
  const PeerName peer;
  const AssociationId association;
  FakeLink* other_end = nullptr;  // null once either end has broken
  size_t unread_packets = 0;
  FakeLink* main = nullptr;  // of a side link, until that breaks
  bool wants_side = false;
  // A write that was on its way here when the other end broke unheard. It may land until this
  // breaks.
  std::function<void()> stray_write;

 private:
  struct Work {
    std::function<Status()> carry_out;
    Context* operation;
    bool completes;  // otherwise the link has not taken the operation yet
    std::vector<std::byte> packet{};
    std::function<std::function<void()>()> make_stray{};  // of a write
  };
  struct Keys;

  // kOk if a call may go ahead.
  Status admit();
  void queue(Work work);
  Status queue_access(Context& operation, bool reads, bool completes);

  FakeNetwork& network_;
  FakeNetwork::Unreached unreached_ = network_.unreached();
  std::deque<Work> work_;
  size_t carried_out_ = 0;
  Packets lost_;
  Outcome outcome_;
  List<Context> pending_;
  uint64_t work_count_ = 0;
  bool promised_room_ = false;
  bool closed_ = false;
};

class FakeChannel final : public Channel {
 public:
  // An event, with what it points to.
  struct News {
    Event::Kind kind;
    FakeLink* link = nullptr;
    Status status = Status::kOk;
    std::vector<std::byte> packet{};
    PeerName peer{};
    AssociationId association = 0;
    bool resumes = false;
    size_t sent_early = 0;
  };

  FakeChannel(FakeNetwork& network, const PeerName& own, ProgressSource& engine);
  ~FakeChannel() override;

  Status connect(const PeerName& peer) override;
  bool send_early(const PeerName& peer, std::vector<std::byte> packet) override;
  void reconnect(const PeerName& peer, AssociationId association,
                 std::vector<std::byte> handover) override;
  void forget(const PeerName& peer, AssociationId association) noexcept override;
  void watch_side_links(bool watch) noexcept override { network_.side_watchers += watch ? 1 : -1; }
  Events poll() override;
  void release() noexcept override;
  std::vector<int> descriptors() const override { return {}; }
  void arm() noexcept override { armed_ = true; }

  void add(News news);

  const PeerName name;
  // The two sides of an association have ids that differ in the lowest bit.
  std::set<AssociationId> associations;
  const AssociationId born_after;  // earlier ones were a predecessor's

 private:
  static constexpr size_t kBatch = 4;

  FakeNetwork::Dial* dial_to(const PeerName& peer, AssociationId association = 0);

  FakeNetwork& network_;
  ProgressSource& engine_;
  bool armed_ = false;
  std::deque<News> inbox_;
  std::vector<Event> polled_;  // from the front of the inbox
};

}  // namespace weft::rdm::test
