#pragma once

#include "util/stat_wire.hpp"

// What this process tells `weft run --report`, through the file that FI_WEFT_REPORT names. Without
// one these add nothing, and neither do they if it cannot be written, as on the job's other hosts.
namespace weft::job_report {

bool is_wanted() noexcept;

// It fills in the version and the process.
void add(stat_wire::Record record) noexcept;
void add_text(stat_wire::Record::Kind kind, std::string_view text) noexcept;
// Logs it too. The text ends with the cure, if there is one.
[[gnu::cold, gnu::format(printf, 1, 2)]] void add_slow_path(const char* format, ...);

}  // namespace weft::job_report
