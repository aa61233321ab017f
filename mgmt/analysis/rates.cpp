// Links that are slow. Where a link's ends do not say what they can do, its neighbours show it: a
// fault only lowers a rate, so the fastest links are the design, however few they are.
#include <set>

#include "mgmt/analysis/ends.hpp"
#include "mgmt/analysis/findings.hpp"
#include "mgmt/analysis/levels.hpp"
#include "mgmt/format.hpp"

namespace weft::mgmt {
namespace {

bool is_below(Rate a, Rate b) { return a.megabits() < b.megabits(); }
Rate faster(Rate a, Rate b) { return is_below(a, b) ? b : a; }
Rate slower(Rate a, Rate b) { return is_below(a, b) ? a : b; }

// Two lanes are a product from HDR on, and one lane from XDR on. Otherwise lanes have failed.
bool is_narrow(Rate rate) {
  return (rate.lanes == 1 && rate.speed < Speed::kXdr) ||
         (rate.lanes == 2 && rate.speed < Speed::kHdr);
}

// Hardware of two generations back is still in use, at a quarter of the rate.
bool is_far_below(Rate rate, Rate other) { return 4 * rate.megabits() < other.megabits(); }

// The rates of some of a switch's cables.
class RateTally {
 public:
  void add(Rate rate) {
    const size_t count = ++by_megabits_[rate.megabits()];
    ++size_;
    fastest_ = faster(fastest_, rate);
    if (std::pair(count, rate.megabits()) <= std::pair(most_, usual_.megabits())) return;
    most_ = count;
    usual_ = rate;
  }
  size_t size() const { return size_; }
  Rate usual() const { return usual_; }  // in a tie, the faster
  Rate fastest() const { return fastest_; }

 private:
  std::map<uint32_t, size_t> by_megabits_;
  size_t size_ = 0;
  size_t most_ = 0;
  Rate usual_;
  Rate fastest_;
};

struct SwitchRates {
  RateTally hosts;
  RateTally trunks;
  std::map<uint16_t, Rate> by_adapter;  // the fastest, by device id
  Rate best;                            // the highest speed, and the most lanes up to four
  bool split_ready = false;
};

class RateCheck {
 public:
  RateCheck(const Topology& topology, Verdict& verdict) : topology_(topology), verdict_(verdict) {
    for (NodeId id = 0; id < topology.nodes.size(); ++id) {
      if (on_switch({id, 0})) switches_[id].split_ready = is_split_ready(topology.nodes[id]);
    }
  }

  void run() {
    std::vector<Cable> cables;
    for (const Cable& cable : topology_.cables()) {
      if (cable.rate.known()) {
        cables.push_back(cable);
        learn_from(cable);
      } else {
        verdict_.doubt(Verdict::Doubt::kNoRate, topology_.label(cable) + " has no known rate");
      }
    }
    for (const auto& [id, rates] : switches_) {
      if (rates.hosts.size() > 1) host_rates_.insert(rates.hosts.fastest().megabits());
    }
    for (const Cable& cable : cables) examine(cable);
  }

 private:
  bool on_switch(PortRef ref) const { return topology_.nodes[ref.node].is_switch(); }

  // A leg of a splitter cable has all the lanes that it can have.
  bool is_split(PortRef ref) const {
    if (!on_switch(ref) || !switches_.at(ref.node).split_ready) return false;
    const auto has_two_lanes = [&](int offset) {
      const PortRef other{ref.node, static_cast<uint8_t>(ref.number + offset)};
      return topology_.has(other) && topology_.rate(other).lanes == 2;
    };
    return has_two_lanes(0) && (ref.number % 2 == 0 || has_two_lanes(1) || has_two_lanes(-1));
  }

  Rate judged_rate(const Cable& cable) const {
    return is_split(cable.a) || is_split(cable.b) ? Rate{kFullWidth, cable.rate.speed} : cable.rate;
  }

  void learn_from(const Cable& cable) {
    const Rate rate = judged_rate(cable);
    for (const PortRef end : {cable.a, cable.b}) {
      if (!on_switch(end)) continue;
      SwitchRates& rates = switches_[end.node];
      rates.best = {std::max(rates.best.lanes, std::min(rate.lanes, kFullWidth)),
                    std::max(rates.best.speed, rate.speed)};
      const Node& far = topology_.nodes[cable.b.node];
      if (far.is_switch()) rates.trunks.add(rate);
      if (!is_host(far)) continue;
      rates.hosts.add(rate);
      rates.by_adapter[far.device] = faster(rates.by_adapter[far.device], rate);
    }
  }

  // A port that claims less than its switch does elsewhere says nothing about the design. Without
  // the enabled rates, the claim is iblinkinfo's, and is about both ends together.
  bool understates(PortRef ref) const {
    const Port& port = topology_.port(ref);
    return on_switch(ref) && port.enabled != RateSet() &&
           port.supported.best().speed < switches_.at(ref.node).best.speed;
  }

  // The ends do not show whether two lanes are a fault, or a splitter cable or an HDR100 adapter.
  bool may_be_product(const Cable& cable) const {
    const Rate possible = possible_rate(topology_, cable);
    return cable.rate.lanes < std::min(possible.lanes, kFullWidth) &&
           cable.rate.speed == possible.speed && !is_narrow(cable.rate);
  }

  bool ends_decide(const Cable& cable) const {
    return possible_rate(topology_, cable).known() && !may_be_product(cable) &&
           !understates(cable.a) && !understates(cable.b);
  }

  void examine(const Cable& cable) {
    const Rate rate = judged_rate(cable);
    Rate expected;
    if (on_switch(cable.b)) {
      expected = expected_of_trunk(cable, rate);
    } else if (on_switch(cable.a) && is_host(topology_.nodes[cable.b.node])) {
      expected = expected_of_host(cable, rate);
    }
    const bool stands_out = is_below(rate, expected);
    if (is_below(cable.rate, possible_rate(topology_, cable)) &&
        (stands_out || !may_be_product(cable))) {
      report(cable, why_below_possible(topology_, cable));
    } else if (stands_out && ends_decide(cable)) {
      verdict_.doubt(
          Verdict::Doubt::kOlderEnd,
          fmt::format("{} runs at {}, its neighbours at {}: {}", topology_.label(cable),
                      cable.rate.str(), expected.str(), why_no_faster(topology_, cable)));
    } else if (stands_out) {
      report(cable, "its neighbours at " + expected.str());
    } else if (is_narrow(rate)) {
      report(cable, "which is fewer lanes than any cable has");
    }
  }

  // Every switch has four lanes, but a trunk is no faster than the older switch.
  Rate expected_of_trunk(const Cable& cable, Rate rate) {
    const SwitchRates& a = switches_[cable.a.node];
    const SwitchRates& b = switches_[cable.b.node];
    const Rate newer = faster(a.best, b.best);
    if (is_far_below(rate, newer)) return newer;
    if (a.best.speed != b.best.speed && !ends_decide(cable)) {
      const NodeId older = a.best.speed < b.best.speed ? cable.a.node : cable.b.node;
      doubt(Verdict::Doubt::kOlderSwitch, older,
            fmt::format("has no link above {}, beside a switch with {}: it is older, or all its "
                        "links are slow",
                        switches_[older].best.str(), newer.str()));
    }
    const Rate common{std::max(a.best.lanes, b.best.lanes), std::min(a.best.speed, b.best.speed)};
    return faster(common, slower(a.trunks.usual(), b.trunks.usual()));
  }

  // Hosts are often slower than trunks by design, and than adapters of another model.
  Rate expected_of_host(const Cable& cable, Rate rate) {
    SwitchRates& rates = switches_[cable.a.node];
    const Rate expected =
        faster(rates.hosts.usual(), rates.by_adapter[topology_.nodes[cable.b.node].device]);
    if (is_below(rate, expected) || !is_below(rate, rates.best)) return expected;
    const bool is_alone =
        rates.hosts.size() == 1 && !host_rates_.empty() && rate.megabits() < *host_rates_.begin();
    if (is_alone || is_far_below(rate, rates.best)) return rates.best;
    if (ends_decide(cable)) return rate;
    doubt(Verdict::Doubt::kSlowerHosts, cable.a.node,
          fmt::format("has hosts at {}, and other links at {}: by design, or they are all slow",
                      cable.rate.str(), rates.best.str()));
    return rate;
  }

  void report(const Cable& cable, std::string_view comparison) {
    verdict_.findings.push_back(
        {Finding::Kind::kSlow, cable.a,
         fmt::format("{} runs at {}, {}", topology_.label(cable), cable.rate.str(), comparison)});
    verdict_.findings.back().degree = cable.rate.str();
  }

  void doubt(Verdict::Doubt kind, NodeId id, std::string_view text) {
    if (!doubted_.emplace(kind, id).second) return;
    verdict_.doubt(kind, fmt::format("{} {}", topology_.label(id), text));
  }

  const Topology& topology_;
  Verdict& verdict_;
  std::map<NodeId, SwitchRates> switches_;
  std::set<uint32_t> host_rates_;  // the fastest of each switch that has several hosts
  std::set<std::pair<Verdict::Doubt, NodeId>> doubted_;
};

}  // namespace

void find_slow_links(const Topology& topology, Verdict& verdict) {
  RateCheck(topology, verdict).run();
}

}  // namespace weft::mgmt
