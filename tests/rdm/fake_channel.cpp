#include "tests/rdm/fake_channel.hpp"

namespace weft::rdm::test {

FakeChannel::FakeChannel(FakeNetwork& network, const PeerName& own, ProgressSource& engine)
    : name(own), born_after(network.last_association_), network_(network), engine_(engine) {
  network.channels_[name] = this;
}

FakeChannel::~FakeChannel() {
  const auto is_ours = [this](const FakeLink& link) { return &link.channel == this; };
  for (FakeLink& link : network_.links_) {
    if (is_ours(link)) link.sever(Status::kCanceled);
  }
  network_.links_.remove_if(is_ours);
  std::erase_if(network_.dials_, [this](const auto& dial) { return dial.from == name; });
  network_.channels_.erase(name);
}

FakeNetwork::Dial* FakeChannel::dial_to(const PeerName& peer, AssociationId association) {
  const auto found = std::ranges::find_if(network_.dials_, [&](const auto& dial) {
    return dial.from == name && dial.to == peer && dial.association == association;
  });
  return found != network_.dials_.end() ? &*found : nullptr;
}

Status FakeChannel::connect(const PeerName& peer) {
  if (!network_.reaches_all) return Status::kHostUnreachable;
  const auto announces = [&](const News& news) {
    return news.kind == Event::Kind::kConnected && news.peer == peer && !news.resumes;
  };
  if (std::ranges::any_of(inbox_, announces)) return Status::kOk;
  FakeNetwork::Dial* known = dial_to(peer);
  known != nullptr ? known->early.clear() : network_.dials_.push_back({name, peer});
  network_.run_unless_delayed();
  return Status::kOk;
}

bool FakeChannel::send_early(const PeerName& peer, std::vector<std::byte> packet) {
  FakeNetwork::Dial* dial = dial_to(peer);
  if (dial != nullptr) dial->early.push_back(std::move(packet));
  return dial != nullptr;
}

void FakeChannel::reconnect(const PeerName& peer, AssociationId association,
                            std::vector<std::byte> handover) {
  const bool has_link = std::ranges::any_of(network_.links_, [&](const FakeLink& link) {
    return link.association == association && !link.is_breaking() && link.main == nullptr;
  });
  if (has_link || !associations.contains(association)) return;
  FakeNetwork::Dial* dial = dial_to(peer, association);
  if (dial == nullptr)
    dial = &network_.dials_.emplace_back(FakeNetwork::Dial{name, peer, association});
  dial->handover = std::move(handover);
  network_.run_unless_delayed();
}

void FakeChannel::forget(const PeerName& /*peer*/, AssociationId association) noexcept {
  associations.erase(association);
  std::erase_if(network_.dials_, [&](const auto& dial) { return dial.association == association; });
}

// A packet overtakes all that the contract allows it to, as it may where each link has its own
// queue.
void FakeChannel::add(News news) {
  const auto is_overtaken = [&](const News& earlier) {
    return earlier.kind < Event::Kind::kClosed && earlier.link != news.link &&
           earlier.link->peer == news.link->peer && earlier.link->main == nullptr;
  };
  auto place = inbox_.end();
  if (news.kind == Event::Kind::kPacket && news.link->main == nullptr &&
      Header::of(news.packet).op != Op::kFollows) {
    while (place - inbox_.begin() > std::ssize(polled_) && is_overtaken(place[-1])) --place;
  }
  inbox_.insert(place, std::move(news));
  if (std::exchange(armed_, false)) engine_.wake();
}

Events FakeChannel::poll() {
  polled_.clear();
  for (const News& news : inbox_) {
    const bool comes_alone = news.kind >= Event::Kind::kConnected;
    if (polled_.size() == kBatch || (comes_alone && !polled_.empty())) break;
    polled_.push_back({news.kind, news.resumes, news.status, news.link, news.packet, &news.peer,
                       news.association, news.sent_early});
    if (news.kind == Event::Kind::kPacket && network_.tap)
      network_.tap(news.link->peer, name, Header::of(news.packet));
    if (comes_alone) return {polled_.data(), 1, true};
  }
  const bool more =
      std::any_of(inbox_.begin() + std::ssize(polled_), inbox_.end(), [](const News& news) {
        return news.kind == Event::Kind::kClosed || news.kind == Event::Kind::kBroken;
      });
  return {polled_.data(), static_cast<uint32_t>(polled_.size()), more};
}

void FakeChannel::release() noexcept {
  for (size_t left = std::exchange(polled_, {}).size(); left != 0; --left, inbox_.pop_front()) {
    const News& news = inbox_.front();
    if (news.kind == Event::Kind::kPacket) --news.link->unread_packets;
    if (news.kind == Event::Kind::kClosed)
      network_.links_.remove_if([&](const FakeLink& link) { return &link == news.link; });
  }
}

}  // namespace weft::rdm::test
