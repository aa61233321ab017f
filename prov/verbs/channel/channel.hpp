#pragma once

#include "prov/verbs/channel/poller.hpp"

namespace weft::verbs::channel {

// One context of an RDM endpoint on the ports of its domain. The connector makes its links,
// and the poller reports their traffic.
class alignas(kCacheLine) Channel final : public rdm::Channel {
 public:
  // `context` is its number at the endpoint. News from the connection thread wakes `engine`.
  Channel(Domain& domain, const Listeners& listeners, ProgressSource& engine, uint16_t context,
          bool serves_rma);

  const Rails& rails() const noexcept { return rails_; }
  Connector& connector() noexcept { return connector_; }

  Status connect(const rdm::PeerName& peer) override { return connector_.connect(peer); }
  bool send_early(const rdm::PeerName& peer, std::vector<std::byte> packet) override {
    return connector_.send_early(peer, std::move(packet));
  }
  void reconnect(const rdm::PeerName& peer, rdm::AssociationId association,
                 std::vector<std::byte> handover) override {
    connector_.reconnect(peer, association, std::move(handover));
  }
  void forget(const rdm::PeerName& peer, rdm::AssociationId association) noexcept override {
    connector_.forget(peer, association);
  }
  Bytes introduction() const noexcept override { return context_.listeners.introduction(); }
  void on_introduction(const rdm::PeerName& peer, rdm::AssociationId association,
                       Bytes ports) override {
    connector_.on_introduction(peer, association, ports);
  }
  void watch_side_links(bool watch) noexcept override { poller_.watch_all_rails(watch); }
  rdm::Events poll() override;
  void release() noexcept override;
  std::vector<int> descriptors() const override { return rails_.descriptors(); }
  void arm() noexcept override { rails_.arm(); }

 private:
  // How far the first link of `closing_` has come.
  enum class CloseStep : uint8_t { kWanted, kDisconnected, kDestroyed };

  rdm::Events poll_control();
  bool read_notice();
  bool close_next();
  void release_control() noexcept;

  Rails rails_;
  CmContext context_;
  Connector connector_{context_, needs_polls_};
  RegistrationCache& cache_;
  List<QueuePair, Closing> closing_;
  CloseStep close_step_ = CloseStep::kWanted;
  Deadline flush_deadline_;
  // What the last poll has reported, if it was not traffic.
  std::optional<Notice> notice_;
  QueuePair* closed_ = nullptr;
  Poller poller_{rails_.home(), connector_};
  EventList events_;
};

}  // namespace weft::verbs::channel
