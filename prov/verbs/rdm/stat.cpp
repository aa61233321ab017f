// What an engine tells `weft stat` and fi_weft_ops_stat.

#include "prov/verbs/rdm/engine.hpp"
#include "util/uninstrumented.hpp"

namespace weft::verbs::rdm {
namespace {

// Gathers operations by peer and kind. Each remembers the tag of its oldest.
class Waits {
 public:
  void add(const Origin* peer, Wait::Kind kind, uint64_t tag = 0, uint64_t order = 0) {
    Group& group = groups_[{kind, peer}];
    if (group.count++ == 0 || order < group.order) group = {group.count, tag, order};
  }

  void add_all(const Origin* peer, Wait::Kind kind, List<Context>& operations) {
    for (const Context& operation : operations) add(peer, kind, operation.tag);
  }

  std::vector<Wait> list() const {
    std::vector<Wait> waits;
    for (const auto& [key, group] : groups_) {
      const std::string peer = key.second != nullptr ? key.second->address().text() : "";
      waits.push_back({stat_wire::name_of(peer), key.first, 0, group.count, group.tag});
    }
    return waits;
  }

 private:
  struct Group {
    uint64_t count = 0;
    uint64_t tag = 0;
    uint64_t order = 0;
  };

  std::map<std::pair<Wait::Kind, const Origin*>, Group> groups_;
};

void add_operations(Waits& waits, Peer& peer) {
  using Kind = Wait::Kind;
  const Origin* origin = peer.origin.get();
  const Connection* route = peer.route();
  const Kind queued = route == nullptr       ? Kind::kConnection
                      : route->has_credits() ? Kind::kQueue
                                             : Kind::kCredits;
  waits.add_all(origin, queued, peer.backlog);
  for (Connection& connection : peer.connections) {
    waits.add_all(origin, Kind::kAnswer, connection.unanswered());
    for (List<Context>* asked : {&connection.asked, &connection.wanting, &connection.filling}) {
      waits.add_all(origin, Kind::kReply, *asked);
    }
    waits.add_all(origin, Kind::kCredits, connection.answers);
    waits.add_all(origin, Kind::kDevice, connection.pulls);
    waits.add_all(origin, Kind::kDevice, connection.awaited());
  }
}

void add_inbox(Waits& waits, Inbox& inbox, bool tagged) {
  using Kind = Wait::Kind;
  inbox.posted(tagged).for_each([&](const Context& receive) {
    waits.add(static_cast<const Origin*>(receive.source),
              tagged ? Kind::kTaggedReceive : Kind::kReceive, receive.tag, receive.order);
  });
  for (const Unexpected& message : inbox.unexpected(tagged).all()) {
    waits.add(static_cast<const Origin*>(message.sender->source),
              tagged ? Kind::kTaggedUnexpected : Kind::kUnexpected, message.tag);
  }
}

}  // namespace

fi_weft_counters Engine::counters() const noexcept {
  fi_weft_counters counters = load_relaxed(counters_);
  for (const bool tagged : {false, true}) {
    counters.posted_receives += load_relaxed(inbox_->posted(tagged).size());
    counters.unexpected_messages += load_relaxed(inbox_->unexpected(tagged).size());
  }
  counters.unexpected_bytes = load_relaxed(inbox_->parked_bytes());
  cache_.add_statistics(counters);
  return counters;
}

void Engine::fill_in(stat_wire::Answer& answer) {
  std::string devices;
  for (const auto& rail : rails_) devices += (devices.empty() ? "" : "+") + rail->device().name;
  answer.type = stat_wire::name_of("RDM");
  answer.device = stat_wire::name_of(devices);
  answer.address = stat_wire::name_of(connector_.name().text());
  answer.counters = counters();
}

void Engine::list_waits() {
  Waits waits;
  for (auto& known : peers_.all()) add_operations(waits, known.second);
  for (const bool tagged : {false, true}) add_inbox(waits, *inbox_, tagged);
  std::vector<Wait> list = waits.list();
  const std::lock_guard guard(domain_.fabric().cm().mutex());
  set_waits(std::move(list));
}

}  // namespace weft::verbs::rdm
