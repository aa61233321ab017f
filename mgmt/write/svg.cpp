// Draws the picture: one SVG file, without scripts or references to anything else.
#include <algorithm>
#include <set>

#include "mgmt/analysis/levels.hpp"
#include "mgmt/write/layout.hpp"

namespace weft::mgmt {
namespace {

constexpr std::string_view kSvgStyle = R"(<style>
text { font: 12px sans-serif; fill: #1c2733 }
.title { font-size: 18px; font-weight: bold }
.name { font-size: 11px; font-weight: bold }
.long { font-size: 10px }
.small { font-size: 10px; fill: #4a5868 }
.problem { fill: #b3150a }
.heading { paint-order: stroke; stroke: #eef2f6; stroke-width: 4 }
.panel { fill: #eef2f6 }
.card { fill: #fff; stroke: #aab6c3 }
.card.marked { fill: #fff1ef; stroke: #d62718; stroke-width: 2 }
.host { fill: #4a9fd8 } .trunk { fill: #44546a } .empty { fill: #dde3ea } .bad { fill: #e8210f }
path { fill: none; pointer-events: none }
.cable { stroke: #8b9aab }
.bundle { stroke: #44546a; stroke-width: 5; stroke-linejoin: round }
.fault { stroke: #e8210f; stroke-width: 2; opacity: .75 }
</style>
)";

constexpr size_t kListedFindings = 12;
constexpr size_t kDrawnFaults = 40;
constexpr int kFindingsTop = 84;
constexpr int kLineHeight = 17;

class Picture {
 public:
  Picture(std::ostream& out, const Topology& topology)
      : out_(out),
        topology_(topology),
        findings_(check(topology)),
        marks_(marked_ports(topology, findings_)),
        layout_(topology,
                kFindingsTop + kLineHeight * static_cast<int>(std::min(findings_.size(),
                                                                       kListedFindings + 1))) {}

  void draw() {
    put(out_,
        R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" width="{0}" height="{1}">)"
        "\n{2}"
        R"(<rect width="{0}" height="{1}" fill="#fff"/>)"
        "\n",
        layout_.width, layout_.height, kSvgStyle);
    draw_heading();
    for (const Panel& panel : layout_.panels) {
      box("panel", {Layout::kLeft, panel.top}, layout_.panel_width, panel.height);
    }
    for (const Panel& panel : layout_.panels) draw_cables(panel);
    for (const Panel& panel : layout_.panels) draw_panel(panel);
    draw_faults();
    out_ << "</svg>\n";
  }

 private:
  void text(std::string_view style, Point at, std::string_view words) {
    put(out_, "<text class=\"{}\" x=\"{}\" y=\"{}\">{}</text>\n", style, at.x, at.y,
        with_entities(words));
  }

  void box(std::string_view style, Point at, int width, int height, std::string_view tip = {}) {
    put(out_, R"(<rect class="{}" x="{}" y="{}" width="{}" height="{}")", style, at.x, at.y, width,
        height);
    if (tip.empty()) return put(out_, "/>\n");
    put(out_, "><title>{}</title></rect>\n", with_entities(tip));
  }

  void line(std::string_view style, Point from, Point to) {
    put(out_, "<path class=\"{}\" d=\"M{} {}L{} {}\"/>\n", style, from.x, from.y, to.x, to.y);
  }

  void draw_heading() {
    static constexpr std::pair<std::string_view, std::string_view> kLegend[] = {
        {"host", "port to a host"},
        {"trunk", "port to a switch"},
        {"empty", "no link"},
        {"bad", "problem"}};
    text("title", {Layout::kMargin, 34}, headline(topology_));
    int x = Layout::kMargin;
    for (const auto& [style, meaning] : kLegend) {
      box(style, {x, 49}, 10, 10);
      text("", {x + 15, 58}, meaning);
      x += 40 + 6 * static_cast<int>(meaning.size());
    }
    text("", {x + 20, 58}, "Point at a port to see where it leads.");
    Point at{Layout::kMargin, kFindingsTop};
    if (findings_.empty()) {
      text("", at,
           doubts(topology_).empty()
               ? "No problems found."
               : "No problems found, but some cannot be ruled out: see weft topo check.");
    }
    for (size_t i = 0; i < std::min(findings_.size(), kListedFindings); ++i, at.y += kLineHeight) {
      const Text message(fmt::format("{}: {}", name_of(findings_[i].kind), findings_[i].message));
      text("problem", at, message.shortened(layout_.width / 7).str());
    }
    if (findings_.size() <= kListedFindings) return;
    text("problem", at,
         fmt::format("and {} more, which weft topo check lists",
                     findings_.size() - kListedFindings));
  }

  void draw_cables(const Panel& panel) {
    if (panel.parent && !panel.single_cables) {
      const Panel& parent = layout_.panels[*panel.parent];
      const int x = Layout::kLeft - 16 * static_cast<int>(panel.level % 3 + 1);
      const int start = parent.top + parent.height - 14;
      put(out_, "<path class=\"bundle\" d=\"M{0} {1}H{2}V{3}H{0}\"/>\n", Layout::kLeft, start, x,
          panel.top + 14);
    }
    for (const NodeId id : panel.cards) {
      std::set<NodeId> peers;
      for (const Port& port : topology_.nodes[id].ports) peers.insert(port.peer.node);
      for (const NodeId peer : peers) {
        if (layout_.cards.contains(peer)) draw_cable(panel, id, peer);
      }
    }
  }

  void draw_cable(const Panel& panel, NodeId near, NodeId far) {
    const Card& from = layout_.cards.at(near);
    const Card& to = layout_.cards.at(far);
    const Point a{from.corner.x + Layout::kCardWidth / 2, from.corner.y};
    const Point b{to.corner.x + Layout::kCardWidth / 2, to.corner.y};
    if (panel.single_cables && to.panel == panel.parent) {
      line("cable", a, {b.x, b.y + layout_.panels[to.panel].card_height});
    } else if (panel.one_row && to.panel == from.panel && near < far) {
      put(out_, "<path class=\"cable\" d=\"M{} {}Q{} {} {} {}\"/>\n", a.x, a.y, (a.x + b.x) / 2,
          a.y - 30, b.x, b.y);
    }
  }

  void draw_panel(const Panel& panel) {
    std::string title = "Without a switch";
    if (topology_.nodes[panel.cards[0]].is_switch()) {
      title = fmt::format("Level {}: {}", panel.level + 1, counted(panel.cards.size(), "switch"));
    }
    if (panel.parent) title += ". Upwards, " + panel.upward.str();
    if (panel.inside.total() != 0) title += ". Among them, " + panel.inside.str();
    text("heading", {Layout::kLeft + Layout::kPadding, panel.top + 18}, title);
    for (const NodeId id : panel.cards) draw_card(id, panel.card_height);
  }

  void draw_card(NodeId id, int height) {
    const Point at = layout_.cards.at(id).corner;
    const auto mark = marks_.lower_bound({id, 0});
    const bool marked = mark != marks_.end() && mark->first.node == id;
    box(marked ? "card marked" : "card", at, Layout::kCardWidth, height, topology_.label(id));

    const Text name = short_name(topology_.nodes[id]).shortened(20);
    text(name.str().size() > 16 ? "long" : "name", {at.x + 6, at.y + 14}, name.str());
    draw_hosts(id, at);
    for (unsigned number = 1; number <= topology_.nodes[id].port_count(); ++number) {
      draw_port({id, static_cast<uint8_t>(number)});
    }
  }

  void draw_hosts(NodeId id, Point at) {
    size_t hosts = 0;
    size_t trunks = 0;
    std::set<std::string_view> names;
    for (const Port& port : topology_.nodes[id].ports) {
      if (!port.peer) continue;
      const Node& peer = topology_.nodes[port.peer.node];
      ++(peer.is_switch() ? trunks : hosts);
      if (!peer.host_name().empty()) names.insert(without_domain(peer.host_name()));
    }
    std::string counts = hosts != 0 ? counted(hosts, "host") : "";
    if (trunks != 0) append_item(counts, counted(trunks, "trunk"));
    text("small", {at.x + 6, at.y + 26}, counts);
    if (names.empty()) return;
    std::string range(*names.begin());
    if (names.size() > 1) range += fmt::format("\xe2\x80\x93{}", *names.rbegin());
    text("small", {at.x + 6, at.y + 38}, Text(range).shortened(19).str());
  }

  Point port_corner(PortRef ref) const {
    const Point card = layout_.cards.at(ref.node).corner;
    const int index = ref.number - 1;
    return {card.x + 8 + index % Layout::kPortsPerRow * Layout::kPortPitch,
            card.y + Layout::kCardText + index / Layout::kPortsPerRow * Layout::kPortPitch};
  }

  void draw_port(PortRef ref) {
    const PortRef peer = topology_.port(ref).peer;
    std::string_view style = "empty";
    std::string tip = fmt::format("port {}", ref.number);
    auto mark = marks_.find(ref);
    if (peer) {
      const Node& far = topology_.nodes[peer.node];
      style = far.is_switch() ? "trunk" : "host";
      tip += fmt::format(" to {} port {}, {}", far.description.quoted(), peer.number,
                         topology_.rate(ref).str());
      if (mark == marks_.end() && !far.is_switch()) mark = marks_.find({peer.node, 0});
    }
    if (mark != marks_.end()) {
      style = "bad";
      tip = mark->second->message;
    }
    box(style, port_corner(ref), Layout::kPortPitch - 1, Layout::kPortPitch - 1, tip);
  }

  // A line from port to port for each bad cable between cards, unless they would hide the rest.
  void draw_faults() {
    std::vector<std::pair<Point, Point>> faults;
    for (const auto& [ref, finding] : marks_) {
      const PortRef peer = topology_.port(ref).peer;
      if (ref < peer && layout_.cards.contains(ref.node) && layout_.cards.contains(peer.node)) {
        faults.emplace_back(port_corner(ref), port_corner(peer));
      }
    }
    if (faults.size() > kDrawnFaults) return;
    for (const auto& [a, b] : faults) line("fault", {a.x + 3, a.y + 3}, {b.x + 3, b.y + 3});
  }

  std::ostream& out_;
  const Topology& topology_;
  std::vector<Finding> findings_;
  std::map<PortRef, const Finding*> marks_;
  Layout layout_;
};

}  // namespace

void write_svg(std::ostream& out, const Topology& topology) { Picture(out, topology).draw(); }

}  // namespace weft::mgmt
