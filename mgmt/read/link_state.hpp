// iblinkinfo's words for the rate and the state of a link.
#pragma once

#include "mgmt/read/line.hpp"

namespace weft::mgmt {

// "4X 25.78125 Gbps Active/  LinkUp)==>", where a port that is down has only its states.
Port read_link_state(Line& line);

// "(Could be 4X Could be 53.125 Gbps)", which ends the line. Each remark is there only if both
// ends support more than `rate`. Returns what they are then known to support.
RateSet read_could_be(Line& line, Rate rate);

}  // namespace weft::mgmt
