#include "tests/rdm/fake_channel.hpp"

namespace weft::rdm::test {
namespace {

class FakeTransport final : public Transport {
 public:
  FakeTransport(std::vector<FakeNetwork*> networks, uint16_t port)
      : networks_(std::move(networks)),
        name_(Address::from_host(bytes_of(htonl(INADDR_LOOPBACK)), port)) {}

  Options options() const noexcept override { return networks_[0]->options; }
  Channels open_channels(ProgressSource& engine) override {
    Channels channels;
    for (FakeNetwork* network : networks_)
      channels.push_back(network->open_channel({name_}, engine));
    return channels;
  }
  const Address& name() const noexcept override { return name_; }
  bool permits_shared_memory() const noexcept override { return true; }
  void bind(const Address& address) override { name_ = address; }
  Status permit_shared_memory(bool /*permitted*/) override { return Status::kNotSupported; }
  void start(std::vector<Client*> /*clients*/) override {}
  void stop() noexcept override {}
  std::string devices() const override { return "fake"; }
  void add_statistics(fi_weft_counters& /*counters*/) const noexcept override {}

 private:
  std::vector<FakeNetwork*> networks_;
  Address name_;
};

}  // namespace

std::unique_ptr<Transport> open_fake_transport(std::vector<FakeNetwork*> networks, uint16_t port) {
  return std::make_unique<FakeTransport>(std::move(networks), port);
}

FakeNetwork::FakeNetwork() = default;
FakeNetwork::~FakeNetwork() = default;

std::unique_ptr<Transport> FakeNetwork::open_transport() {
  return open_fake_transport({this}, ++last_port_);
}

std::unique_ptr<Channel> FakeNetwork::open_channel(const PeerName& name, ProgressSource& engine) {
  return std::make_unique<FakeChannel>(*this, name, engine);
}

Segment FakeNetwork::share(std::span<std::byte> memory) {
  keys_[++last_key_] = memory;
  return {reinterpret_cast<uintptr_t>(memory.data()), memory.size(), last_key_};
}

std::byte* FakeNetwork::reach(const Segment& segment) const {
  const auto found = keys_.find(segment.key);
  if (found == keys_.end()) return nullptr;
  const std::span<std::byte> memory = found->second;
  const size_t offset = segment.address - reinterpret_cast<uintptr_t>(memory.data());
  const bool inside = offset <= memory.size() && segment.length <= memory.size() - offset;
  return inside ? memory.data() + offset : nullptr;
}

bool FakeNetwork::step(size_t choice) {
  const size_t busy =
      std::ranges::count_if(links_, &FakeLink::has_work) +
      std::ranges::count_if(links_, &FakeLink::awaits_acknowledgement) +
      std::ranges::count_if(links_, &FakeLink::wants_side) +
      std::ranges::count_if(links_, [](const FakeLink& link) { return bool(link.stray_write); });
  if (busy == 0 && dials_.empty()) return false;
  choice %= busy + (dials_.empty() ? 0 : 1);
  for (FakeLink& link : links_) {
    if (link.has_work() && choice-- == 0) return link.do_next_work(), true;
    if (link.awaits_acknowledgement() && choice-- == 0) return link.acknowledge_next(), true;
    if (link.wants_side && choice-- == 0) return add_side_links(link), true;
    if (link.stray_write && choice-- == 0) return std::exchange(link.stray_write, nullptr)(), true;
  }
  answer_first_dial();
  return true;
}

void FakeNetwork::add_side_links(FakeLink& main) {
  main.wants_side = false;
  size_t count = std::ranges::count_if(links_, [&](const FakeLink& link) {
    return link.main == &main && link.limits().side == Side::kOurs;
  });
  for (; main.other_end != nullptr && count < side_links; ++count) {
    const auto add = [this](FakeLink& beside, Side whose) -> FakeLink& {
      FakeLink& link = links_.emplace_back(*this, beside.channel, beside.peer, beside.association);
      link.become_side(beside, whose, last_side_name_);
      link.channel.add({.kind = Event::Kind::kSideLink,
                        .link = &link,
                        .peer = link.peer,
                        .association = link.association});
      return link;
    };
    ++last_side_name_;
    FakeLink& ours = add(main, Side::kOurs);
    ours.other_end = &add(*main.other_end, Side::kPeers);
    ours.other_end->other_end = &ours;
  }
}

bool FakeNetwork::break_side_link(size_t choice, bool tells_other_end) {
  std::vector<FakeLink*> sides;
  for (FakeLink& link : links_) {
    if (link.main != nullptr) sides.push_back(&link);
  }
  if (!sides.empty())
    sides[choice % sides.size()]->sever(Status::kConnectionReset, tells_other_end);
  return !sides.empty();
}

void FakeNetwork::answer_first_dial() {
  Dial dial = std::move(dials_.front());
  dials_.pop_front();
  const auto conclude = [this](const Dial& side, FakeChannel::News news) {
    news.peer = side.to;
    news.association = side.association;
    channels_.at(side.from)->associations.erase(side.association);
    channels_.at(side.from)->add(std::move(news));
  };
  Status status = Status::kOk;
  if (is_cut) {
    status = Status::kTimedOut;
  } else if (!channels_.contains(dial.to) ||
             (dial.association != 0 &&
              dial.association / 2 <= channels_[dial.to]->born_after / 2)) {
    status = Status::kConnectionRefused;
  } else if (dial.association != 0 &&
             !channels_[dial.to]->associations.contains(dial.association ^ 1)) {
    status = Status::kConnectionAborted;
  }
  if (status != Status::kOk)
    return conclude(dial, {.kind = Event::Kind::kUnreachable, .status = status});

  Dial crossing = take_crossing(dial);
  for (FakeLink& link : links_) {
    if (link.association == crossing.association) link.sever(Status::kConnectionReset);
  }
  if (dial.handover.empty() || !takes_handovers)
    return connect({std::move(dial), std::move(crossing)});
  conclude(dial, {Event::Kind::kHandedOver});
  conclude(crossing, {.kind = Event::Kind::kHandover, .packet = std::move(dial.handover)});
}

auto FakeNetwork::take_crossing(const Dial& dial) -> Dial {
  Dial crossing{dial.to, dial.from, dial.association != 0 ? dial.association ^ 1 : 0};
  const auto found = std::ranges::find_if(dials_, [&](const Dial& other) {
    return other.from == crossing.from && other.to == crossing.to &&
           other.association == crossing.association;
  });
  if (found == dials_.end()) return crossing;
  crossing = std::move(*found);
  dials_.erase(found);
  return crossing;
}

void FakeNetwork::connect(std::array<Dial, 2> sides) {
  const bool resumes = sides[0].association != 0;
  if (!resumes) {
    sides[0].association = last_association_ += 2;
    sides[1].association = last_association_ + 1;
  }
  std::vector<FakeLink*> ends;
  for (const Dial& side : sides) {
    FakeLink& link =
        links_.emplace_back(*this, *channels_.at(side.from), side.to, side.association);
    link.channel.associations.insert(side.association);
    link.channel.add({.kind = Event::Kind::kConnected,
                      .link = &link,
                      .peer = side.to,
                      .association = side.association,
                      .resumes = resumes,
                      .sent_early = side.early.size()});
    for (const std::vector<std::byte>& packet : side.early) link.queue_packet(packet);
    ends.push_back(&link);
  }
  ends[0]->other_end = ends[1];
  ends[1]->other_end = ends[0];
}

size_t FakeNetwork::open_links() const {
  return std::ranges::count_if(links_,
                               [](const FakeLink& link) { return link.other_end != nullptr; });
}

bool FakeNetwork::break_link(size_t choice, bool tells_other_end) {
  if (open_links() == 0) return false;
  choice %= open_links();
  for (FakeLink& link : links_) {
    if (link.other_end == nullptr || choice-- != 0) continue;
    link.sever(Status::kConnectionReset, tells_other_end);
    break;
  }
  return true;
}

}  // namespace weft::rdm::test
