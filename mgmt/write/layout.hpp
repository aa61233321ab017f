// Where the picture's parts go. Each switch is a card, with its hosts folded into it. The cards
// of one level and one pod share a panel, and the panels stand one below another, top level first.
#pragma once

#include "mgmt/write/print.hpp"

namespace weft::mgmt {

struct Point {
  int x = 0;
  int y = 0;
};

struct Panel {
  unsigned level = 0;
  std::vector<NodeId> cards;
  std::optional<size_t> parent;  // the panel that its upward cables lead to
  RateCounts upward;
  RateCounts inside;
  int top = 0;
  int height = 0;
  int card_height = 0;
  bool one_row = false;
  // Whether the upward cables can be drawn singly, crossing no card. Otherwise they are a bundle.
  bool single_cables = false;
};

struct Card {
  Point corner;
  size_t panel = 0;
};

struct Layout {
  static constexpr int kMargin = 24;
  static constexpr int kLeft = 72;  // of the panels; bundles run to the left of them
  static constexpr int kPadding = 10;
  static constexpr int kPanelHeading = 28;
  static constexpr int kCardWidth = 128;
  static constexpr int kCardGap = 6;
  static constexpr int kCardText = 44;
  static constexpr int kPortPitch = 7;
  static constexpr int kPortsPerRow = 16;

  // The panels start at `top`.
  Layout(const Topology& topology, int top);

  std::vector<Panel> panels;
  std::map<NodeId, Card> cards;
  int panel_width = 0;
  int width = 0;
  int height = 0;
};

}  // namespace weft::mgmt
