// The readers of each format.
#pragma once

#include <memory>

#include "mgmt/read/line.hpp"

namespace weft::mgmt {

// A comment by which ibnetdiscover's format carries a gap.
inline constexpr std::string_view kGapComment = "# Incomplete:";

Topology read_snapshot(std::string_view content);

// Is given the lines of its format, and no others.
class LineReader {
 public:
  virtual ~LineReader() = default;
  virtual void read(Line line) = 0;
  virtual Topology finish() = 0;
};

// ibnetdiscover's default output, and what people write in its style for ibsim.
bool is_record_line(Line line);
std::unique_ptr<LineReader> record_reader();

// ibnetdiscover -p.
bool is_port_list_line(Line line);
std::unique_ptr<LineReader> port_list_reader();

// iblinkinfo, also with -l or -p.
bool is_link_list_line(Line line);
std::unique_ptr<LineReader> link_list_reader();

// What those programs and their libraries print on standard error.
bool is_warning(std::string_view text);
// Whether the warning means that the scan has missed something.
bool reports_loss(std::string_view warning);
// The gap is at the port or node that the warning's route leads to, if that can be told.
Gap gap_for(std::string_view program, const Line& warning, const Topology& topology);

// Every text format states each cable twice, once from each end.
struct HalfCable {
  using End = std::pair<uint64_t, uint8_t>;  // a GUID and a port number

  End near;
  End far;
  size_t line = 0;
  PortRef port;
  std::string_view far_name;  // if the file has one in place of the GUID
};

// Returns the index of each half's other half. Throws for one that has none, or is repeated.
std::vector<size_t> pair_halves(const std::vector<HalfCable>& halves);

}  // namespace weft::mgmt
