#pragma once

#include "prov/shm/connector.hpp"
#include "prov/shm/poll_set.hpp"

namespace weft::shm {

// One context of an RDM endpoint, for the peers on its host. The connector makes its links, and the
// poll set finds those that have work.
class alignas(kCacheLine) Channel final : public rdm::Channel {
 public:
  // `context` is its number at the port. News wakes `engine`.
  Channel(Port& port, const Options& options, ProgressSource& engine, uint16_t context)
      : shared_{OwnDoorbell(engine)}, connector_(port, shared_, options, context) {}

  Port::Acceptor& acceptor() noexcept { return connector_; }

  Status connect(const rdm::PeerName& peer) override { return connector_.connect(peer); }
  bool send_early(const rdm::PeerName& peer, std::vector<std::byte> packet) override {
    return connector_.send_early(peer, std::move(packet));
  }
  void reconnect(const rdm::PeerName& peer, rdm::AssociationId association,
                 std::vector<std::byte> handover) override {
    connector_.reconnect(peer, association, handover);
  }
  void forget(const rdm::PeerName& peer, rdm::AssociationId association) noexcept override {
    connector_.forget(peer, association);
  }

  rdm::Events poll() override;
  void release() noexcept override;
  std::vector<int> descriptors() const override { return {}; }
  void arm() noexcept override;

 private:
  rdm::Events poll_rings(Link* const* first) noexcept;
  rdm::Events poll_all();
  rdm::Events end_poll(bool more) noexcept;
  void close_next() noexcept;
  void read_notice();
  void admit_follower();
  bool take_from_other_links(const Link& link, bool is_first_look);
  void release_slowly() noexcept;

  Link::Shared shared_;
  PollSet links_{shared_.doorbell};
  std::optional<Notice> notice_;  // what the last poll has reported, if that was mail
  rdm::AssociationId backlogs_marked_for_ = 0;
  EventList events_;
  Connector connector_;
};

}  // namespace weft::shm
