#include "mgmt/read/link_state.hpp"

#include <utility>

namespace weft::mgmt {
namespace {

template <class Value>
using Word = std::pair<std::string_view, Value>;

constexpr Word<uint8_t> kWidthWords[] = {{"1X", 1}, {"2X", 2}, {"4X", 4}, {"8X", 8}, {"12X", 12}};
constexpr Word<Speed> kSpeedWords[] = {{"2.5 Gbps", Speed::kSdr},
                                       {"5.0 Gbps", Speed::kDdr},
                                       {"10.0 Gbps (FDR10)", Speed::kFdr10},
                                       {"FDR10", Speed::kFdr10},
                                       {"10.0 Gbps", Speed::kQdr},
                                       {"14.0625 Gbps", Speed::kFdr},
                                       {"25.78125 Gbps", Speed::kEdr},
                                       {"53.125 Gbps", Speed::kHdr},
                                       {"106.25 Gbps", Speed::kNdr},
                                       {"212.5 Gbps", Speed::kXdr},
                                       {"Extended speed", Speed::kUnknown},
                                       {"No Extended Speed", Speed::kUnknown}};
constexpr Word<PortState> kStateWords[] = {{"Down", PortState::kDown},
                                           {"Initialize", PortState::kInitializing},
                                           {"Armed", PortState::kArmed},
                                           {"Active", PortState::kActive}};
constexpr Word<PhysicalState> kPhysicalWords[] = {
    {"Sleep", PhysicalState::kSleeping},    {"Polling", PhysicalState::kPolling},
    {"Disabled", PhysicalState::kDisabled}, {"PortConfigurationTraining", PhysicalState::kTraining},
    {"LinkUp", PhysicalState::kUp},         {"LinkErrorRecovery", PhysicalState::kRecovering},
    {"PhyTest", PhysicalState::kTesting}};

template <class Value, size_t kCount>
std::optional<Value> accept_word(Line& line, const Word<Value> (&words)[kCount]) {
  for (const auto& [word, value] : words) {
    if (line.accept(word)) return value;
  }
  return std::nullopt;
}

// A value that is newer than iblinkinfo is "undefined (N)" or "?(N)", and reads as unknown.
template <class Value, size_t kCount>
Value read_word(Line& line, const Word<Value> (&words)[kCount], std::string_view what) {
  if (const std::optional<Value> value = accept_word(line, words)) return *value;
  if (!line.accept("undefined (") && !line.accept("?(")) line.fail_expecting(what);
  line.until(")");
  return {};
}

}  // namespace

Port read_link_state(Line& line) {
  Port port;
  if (!line.rest().starts_with("Down")) {
    port.rate.lanes = read_word(line, kWidthWords, "a width such as 4X");
    port.rate.speed = read_word(line, kSpeedWords, "a speed such as 25.78125 Gbps");
  }
  port.state = read_word(line, kStateWords, "a state such as Active");
  line.expect("/");
  port.physical = read_word(line, kPhysicalWords, "a physical state such as LinkUp");
  line.expect(")");
  if (line.accept("(HOQ:")) line.until(")");
  line.expect("==>");
  return port;
}

RateSet read_could_be(Line& line, Rate rate) {
  RateSet supported;
  supported.add(rate);
  bool understood = rate.known();
  line.expect("(");
  while (line.accept("Could be")) {
    if (const std::optional<uint8_t> lanes = accept_word(line, kWidthWords)) {
      supported.add({*lanes});
      if (*lanes > 4) supported.add({4});  // which every wider port has
      continue;
    }
    const Speed speed = read_word(line, kSpeedWords, "a width or a speed");
    supported.add({0, speed});
    understood &= speed != Speed::kUnknown;
    if (line.accept("(Found link")) line.until(")");
  }
  line.expect(")");
  if (!line.rest().empty()) line.fail_expecting("the end of the line");
  return understood ? supported : RateSet();
}

}  // namespace weft::mgmt
