// Cables that are missing between switches that are both there. In a fat tree, every lower switch
// of a block has a bundle of as many cables to every upper one. A fault only takes cables away, so
// the best-cabled switches show the design, however few they are.
#include <set>

#include "mgmt/analysis/findings.hpp"
#include "mgmt/format.hpp"

namespace weft::mgmt {
namespace {

// The number of cables to each upper switch.
using Bundles = std::map<NodeId, size_t>;

// The lower switches of one size that have as many links downwards.
struct Role {
  size_t width = 0;   // the largest of their typical bundles
  size_t widest = 0;  // the largest of all their bundles
  std::multiset<size_t, std::greater<>> uplinks;
};

struct Shortage {
  const Wiring* upper;
  size_t present;
  size_t expected;

  size_t missing() const { return expected - present; }
  std::string str() const {
    if (expected == 1) return "the cable is missing";
    return fmt::format("{} of {} cables {} missing", missing(), expected,
                       missing() == 1 ? "is" : "are");
  }
};

class UplinkCheck {
 public:
  UplinkCheck(const Structure& structure, const Block& block, Verdict& verdict)
      : structure_(structure), block_(block), verdict_(verdict) {
    std::map<NodeId, std::vector<size_t>> widths;
    std::vector<size_t> uplinks;
    for (const Wiring* lower : block.lower) {
      learn_from(*lower);
      for (const auto& [upper, width] : bundles_[lower->id]) widths[upper].push_back(width);
      uplinks.push_back(lower->up.count());
      if (!fullest_ || lower->downlinks() > fullest_->downlinks()) fullest_ = lower;
    }
    for (const auto& [upper, list] : widths) {
      typical_[upper] = median(list);
      widest_[upper] = *std::max_element(list.begin(), list.end());
    }
    typical_uplinks_ = median(uplinks);
    for (const Wiring* lower : block.lower) {
      if (is_even_as_usual(*lower) || shortages_of(*lower).empty()) ++complete_;
    }
  }

  void run() {
    for (const Wiring* lower : block_.lower) {
      if (lower->fully_scanned) examine(*lower);
    }
  }

 private:
  Role& role_of(const Wiring& lower) { return roles_[{lower.size, lower.downlinks()}]; }

  void learn_from(const Wiring& lower) {
    Bundles& bundles = bundles_[lower.id];
    for (const uint8_t number : numbers_in(lower.up)) {
      const NodeId upper = structure_.peer(lower, number).node;
      ++bundles[upper];
      ports_towards_[upper].set(number);
    }
    host_ports_ |= lower.hosts;
    Role& role = role_of(lower);
    std::vector<size_t> widths;
    for (const auto& [upper, width] : bundles) {
      widths.push_back(width);
      role.widest = std::max(role.widest, width);
    }
    role.width = std::max(role.width, median(widths));
    role.uplinks.insert(lower.up.count());
  }

  // A design may give wider bundles to some leaves, or to some spines. So a bundle is short only
  // if both its ends have wider ones. The list ends once no switch could hold it.
  std::vector<Shortage> shortages_of(const Wiring& lower) {
    const Role& role = role_of(lower);
    const Bundles& bundles = bundles_[lower.id];
    std::vector<Shortage> shortages;
    for (const Wiring* upper : block_.upper) {
      const size_t present = bundles.contains(upper->id) ? bundles.at(upper->id) : 0;
      const size_t expected = std::max(std::min(role.width, widest_[upper->id]),
                                       std::min(role.widest, typical_[upper->id]));
      if (present >= expected || upper->vacant().none()) continue;
      shortages.push_back({upper, present, expected});
      if (shortages.size() > lower.size) break;
    }
    return shortages;
  }

  void examine(const Wiring& lower) {
    const std::vector<Shortage> shortages = shortages_of(lower);
    const size_t present = lower.up.count();
    const size_t usual = usual_uplinks(lower);
    if (shortages.empty() || needs_fewer(lower, usual) || is_even_as_usual(lower)) {
      if (present >= usual) return;
      verdict_.doubt(Verdict::Doubt::kFewerUplinks,
                     compared(lower, usual) + ": by design, or the rest are dead");
    } else if (accounts_for(lower, shortages)) {
      for (const Shortage& shortage : shortages) report(lower, shortage);
    } else if (present < usual && lower.vacant().any()) {
      verdict_.findings.push_back({Finding::Kind::kSuspect, {lower.id, 0}, compared(lower, usual)});
      verdict_.findings.back().degree = counted(present, "uplink");
    } else if (2 * complete_ > block_.lower.size()) {
      const Shortage& first = shortages.front();
      verdict_.findings.push_back(
          {Finding::Kind::kSuspect,
           {lower.id, 0},
           fmt::format("{} has {} to {}, where others have {}: is an uplink plugged in wrongly?",
                       name(lower), counted(first.present, "cable"), name(*first.upper),
                       first.expected)});
    } else {
      verdict_.doubt(Verdict::Doubt::kIrregular,
                     name(lower) + " is not cabled evenly to the switches above it: by design, " +
                         "or it and its neighbours lack uplinks");
    }
  }

  // One switch alone may have an extra cable.
  size_t usual_uplinks(const Wiring& lower) {
    const auto& counts = role_of(lower).uplinks;
    return std::max(*std::next(counts.begin(), counts.size() > 2 ? 1 : 0), typical_uplinks_);
  }

  // A switch of another model, or with few hosts, is often given a fraction of the uplinks.
  bool needs_fewer(const Wiring& lower, size_t usual) const {
    const size_t present = lower.up.count();
    if (2 * present > usual || present + 1 == usual) return false;
    return lower.size != fullest_->size ||
           lower.downlinks() * usual <= fullest_->downlinks() * present;
  }

  // Such a switch is short only beside one that was given wider bundles.
  bool is_even_as_usual(const Wiring& lower) {
    const Bundles& bundles = bundles_[lower.id];
    const auto is_even = [&](const auto& each) { return each.second == bundles.begin()->second; };
    return bundles.size() > 1 && bundles == typical_ &&
           std::all_of(bundles.begin(), bundles.end(), is_even);
  }

  // Not every design joins each pair of switches. The shortages are real if the switch has that
  // many fewer uplinks than another, or has empty ports where others have those very cables.
  bool accounts_for(const Wiring& lower, const std::vector<Shortage>& shortages) {
    size_t missing = 0;
    PortSet ports;
    bool has_ports = true;
    for (const Shortage& shortage : shortages) {
      missing += shortage.missing();
      ports |= lower_ports(lower, shortage);
      has_ports &= lower_ports(lower, shortage).count() >= shortage.missing();
    }
    const size_t most = std::max(*role_of(lower).uplinks.begin(), typical_uplinks_);
    return missing <= lower.vacant().count() &&
           (lower.up.count() + missing <= most || (has_ports && ports.count() >= missing));
  }

  // A port that some use for a host says nothing, since they have another layout.
  PortSet lower_ports(const Wiring& lower, const Shortage& shortage) {
    return lower.vacant() & ports_towards_[shortage.upper->id] & ~host_ports_;
  }

  PortSet upper_ports(const Wiring& lower, const Shortage& shortage) const {
    if (shortage.upper->vacant().count() == shortage.missing()) return shortage.upper->vacant();
    std::map<uint8_t, size_t> uses;
    for (const uint8_t number : numbers_in(lower.up)) ++uses[structure_.peer(lower, number).number];
    PortSet ports;
    for (const auto& [number, count] : uses) {
      ports[number] = 2 * count >= bundles_.at(lower.id).size();
    }
    return ports & shortage.upper->vacant();
  }

  // The ports are named where the neighbours' cabling leaves no choice.
  void report(const Wiring& lower, const Shortage& shortage) {
    std::vector<PortRef> refs;
    const auto end = [&](const Wiring& wiring, PortSet ports) {
      if (ports.count() != shortage.missing()) {
        ports.reset();
        refs.push_back({wiring.id, 0});
      }
      for (const uint8_t number : numbers_in(ports)) refs.push_back({wiring.id, number});
      return structure_.label(wiring, ports);
    };
    const std::string from = end(lower, lower_ports(lower, shortage));
    const std::string to = end(*shortage.upper, upper_ports(lower, shortage));
    verdict_.findings.push_back({Finding::Kind::kDown,
                                 refs.front(),
                                 fmt::format("{} to {}: {}", from, to, shortage.str()),
                                 {refs.begin() + 1, refs.end()}});
    verdict_.findings.back().degree = counted(shortage.missing(), "cable");
  }

  std::string name(const Wiring& wiring) const { return structure_.topology.label(wiring.id); }

  std::string compared(const Wiring& lower, size_t usual) const {
    return fmt::format("{} has {}, where others have {}", name(lower),
                       counted(lower.up.count(), "uplink"), usual);
  }

  const Structure& structure_;
  const Block& block_;
  Verdict& verdict_;
  std::map<NodeId, Bundles> bundles_;  // by lower switch
  std::map<std::pair<uint8_t, size_t>, Role> roles_;
  Bundles typical_;
  Bundles widest_;
  std::map<NodeId, PortSet> ports_towards_;  // the lower switches' ports, by upper switch
  PortSet host_ports_;                       // of any lower switch
  const Wiring* fullest_ = nullptr;
  size_t typical_uplinks_ = 0;
  size_t complete_ = 0;  // lower switches without a shortage
};

}  // namespace

void find_missing_uplinks(const Structure& structure, Verdict& verdict) {
  for (const Block& block : structure.blocks) {
    if (block.lower.size() > 1) UplinkCheck(structure, block, verdict).run();
  }
}

}  // namespace weft::mgmt
