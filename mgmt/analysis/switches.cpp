// Switches that are missing. A dead switch is in no scan, and neither is what hangs on it alone.
// Its trace is the same empty ports on every switch that it was cabled to. Spare ports look the
// same, so only those in a place where nobody leaves spare ports are reported.
#include <set>
#include <tuple>
#include <utility>

#include "mgmt/analysis/findings.hpp"
#include "mgmt/format.hpp"

namespace weft::mgmt {
namespace {

// The lower or the upper switches of a block, as they face the others.
struct Row {
  Row(const Switches& switches, PortSet Wiring::*facing)
      : members(switches), facing(facing), best(switches.front()), vacant(best->vacant()) {
    for (const Wiring* member : members) {
      used |= member->*facing;
      vacant &= member->vacant();
      room = std::min(room, member->vacant().count());
      downlinks = std::max(downlinks, member->downlinks());
      position = std::min(position, member->position);
      if ((member->*facing).count() > (best->*facing).count()) best = member;
    }
  }

  bool faces_up() const { return facing == &Wiring::up; }

  const Switches& members;
  PortSet Wiring::*facing;
  const Wiring* best;      // the member with the most cables to the other side
  PortSet used;            // by any member, for the other side
  PortSet vacant;          // on every member
  size_t room = SIZE_MAX;  // the fewest vacant ports of any member
  size_t downlinks = 0;    // the most of any member
  uint8_t position = UINT8_MAX;
};

class SwitchCheck {
 public:
  SwitchCheck(const Structure& structure, Verdict& verdict)
      : structure_(structure), verdict_(verdict) {
    for (const Block& block : structure.blocks) {
      if (block.lower.size() < 2) continue;
      const Row lower(block.lower, &Wiring::up);
      uplink_ports_[role_of(lower)] |= lower.used;
      const Row upper(block.upper, &Wiring::down);
      PortSet& fullest = pods_[{upper.best->level, upper.best->size}][upper.position];
      if (upper.used.count() > fullest.count()) fullest = upper.used;
    }
  }

  void examine_lower(const Block& block) {
    const Row row(block.lower, &Wiring::up);
    if (report(row, lacking_uplinks(row), "where others of that level have uplinks") ||
        report(row, holes(row), "before uplinks in use") ||
        report(row, room_to_balance(row, block.upper.size()),
               "where one more switch above would balance the links up and down")) {
      return;
    }
    if (row.best->level == 0) doubt(row, Verdict::Doubt::kRoomAbove, "a host or a switch");
  }

  void examine_upper(const Block& block) {
    const Row row(block.upper, &Wiring::down);
    if (report(row, holes(row), "before ports in use") ||
        report(row, lacking_leaves(row), "where a later pod has a switch")) {
      return;
    }
    doubt(row, Verdict::Doubt::kRoomBelow, "a switch");
  }

 private:
  using Role = std::tuple<unsigned, uint8_t, size_t>;

  static Role role_of(const Row& row) { return {row.best->level, row.best->size, row.downlinks}; }

  // A pod that has lost a spine, or a plane that has lost a core, differs from the others.
  PortSet lacking_uplinks(const Row& row) {
    if (row.members.size() == 1 && row.best->across.any()) return {};
    const PortSet lacking = uplink_ports_[role_of(row)] & ~row.used;
    return (lacking & ~row.vacant).none() ? lacking : PortSet();
  }

  // The last pod may be partly filled, and any pod may be much smaller than the others.
  PortSet lacking_leaves(const Row& row) {
    const auto& pods = pods_[{row.best->level, row.best->size}];
    for (auto later = pods.upper_bound(row.position); later != pods.end(); ++later) {
      const PortSet lacking = later->second & ~row.used;
      const size_t width = typical_run(row);
      if (lacking.any() && (lacking & ~row.vacant).none() && (row.used & ~later->second).none() &&
          is_few(lacking.count() / width, later->second.count() / width)) {
        return lacking;
      }
    }
    return {};
  }

  // The ports of the first or the last spine lie beside spare ports or hosts. They stand out if
  // they are the leaves' only empty ones, and would make the tree's blocking a whole ratio.
  static PortSet room_to_balance(const Row& row, size_t uppers) {
    const size_t uplinks = row.used.count();
    const size_t spare = row.vacant.count();
    if (row.best->level != 0 || uppers < 2 || spare * uppers != uplinks) return {};
    const bool fits = row.downlinks % (uplinks + spare) == 0 && row.downlinks % uplinks != 0;
    return fits ? row.vacant : PortSet();
  }

  // How many ports in a row lead to one switch.
  size_t typical_run(const Row& row) const {
    std::vector<size_t> runs;
    NodeId previous = kNoNode;
    for (const uint8_t number : numbers_in(row.best->*row.facing)) {
      const NodeId far = structure_.peer(*row.best, number).node;
      if (std::exchange(previous, far) != far) runs.push_back(0);
      ++runs.back();
    }
    return median(runs);
  }

  // Runs of empty ports that would hold a switch's cables, and are followed by cables to another.
  // Parallel cables may be laid in rounds, each with its own spare ports at the end.
  PortSet holes(const Row& row) const {
    const size_t width = typical_run(row);
    std::set<NodeId> seen;
    PortSet found;
    PortSet run;
    size_t longest = row.used.count() - 1;  // a longer run at the start is an unused end
    for (unsigned number = 1; row.used.any() && number <= row.best->size; ++number) {
      if (row.best->unsplit[number]) continue;
      if (row.vacant[number]) {
        run.set(number);
        continue;
      }
      const NodeId far = structure_.peer(*row.best, static_cast<uint8_t>(number)).node;
      const bool is_new = far == kNoNode || seen.insert(far).second;
      if (row.used[number] && is_new && run.count() >= width && run.count() <= longest) {
        found |= run;
      }
      longest = row.used[number] ? SIZE_MAX : 0;
      run.reset();
    }
    return found;
  }

  std::string describe(const Row& row, const PortSet& ports) const {
    std::string text = structure_.label(*row.members.front(), ports);
    text += ports.any() ? ": no link" : ": empty ports";
    if (row.members.size() == 1) return text;
    return fmt::format("{} here and on {}", text, counted(row.members.size() - 1, "other switch"));
  }

  bool report(const Row& row, const PortSet& ports, std::string_view evidence) {
    if (ports.none()) return false;
    std::vector<PortRef> refs;
    for (const Wiring* member : row.members) {
      for (const uint8_t number : numbers_in(ports)) refs.push_back({member->id, number});
    }
    verdict_.findings.push_back({Finding::Kind::kSuspect,
                                 refs.front(),
                                 fmt::format("{}, {}: is a switch {} dead?", describe(row, ports),
                                             evidence, row.faces_up() ? "above" : "below"),
                                 {refs.begin() + 1, refs.end()}});
    verdict_.findings.back().degree = counted(ports.count(), "port");
    return true;
  }

  void doubt(const Row& row, Verdict::Doubt kind, std::string_view what) {
    if (row.room == 0) return;
    verdict_.doubt(kind, fmt::format("{}: spare, or {} is dead", describe(row, row.vacant), what));
  }

  const Structure& structure_;
  Verdict& verdict_;
  std::map<Role, PortSet> uplink_ports_;
  // The ports on which upper switches have lower ones: by level and size, then by position.
  std::map<std::pair<unsigned, uint8_t>, std::map<uint8_t, PortSet>> pods_;
};

}  // namespace

void find_missing_switches(const Structure& structure, Verdict& verdict) {
  SwitchCheck check(structure, verdict);
  for (const Block& block : structure.blocks) {
    check.examine_lower(block);
    if (!block.upper.empty()) check.examine_upper(block);
  }
}

}  // namespace weft::mgmt
