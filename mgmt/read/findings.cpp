// Reads what `weft topo check --json` printed.
#include "mgmt/format.hpp"
#include "mgmt/read/json.hpp"
#include "mgmt/read/line.hpp"

namespace weft::mgmt {
namespace {

constexpr std::string_view kCheckOutput = "the output of `weft topo check --json`";

Finding::Kind kind_in(const JsonRecord& record) {
  for (int value = 0; value <= static_cast<int>(Finding::Kind::kSuspect); ++value) {
    const auto kind = static_cast<Finding::Kind>(value);
    if (name_of(kind) == record.text("kind")) return kind;
  }
  record.fail("kind", "one that `weft topo check` reports, such as \"slow\"");
}

}  // namespace

std::vector<Finding> parse_findings(std::string_view content) {
  content = as_text(content);
  const std::optional<Line> first = Lines(content).next();
  if (!first) throw ParseError(1, fmt::format("the file is empty, and not {}", kCheckOutput));
  if (!first->rest().starts_with('{')) first->fail_expecting(kCheckOutput);
  std::vector<Finding> findings;
  const JsonRecord document =
      read_json(content, [&](std::string_view path, const JsonRecord& record) {
        if (path != "findings" && path != "known") return;
        if (findings.size() == kMaxPorts) {
          throw ParseError(record.line(), fmt::format("more than {} findings", kMaxPorts));
        }
        record.require("kind");
        record.require("message");
        findings.push_back({.kind = kind_in(record),
                            .message = Text(record.text("message")).str(),
                            .id = std::string(record.text("id")),
                            .degree = std::string(record.text("degree"))});
      });
  document.has_list("known");
  if (document.has_list("findings")) return findings;
  throw ParseError(first->number(),
                   fmt::format("this JSON lacks \"findings\", so it is not {}", kCheckOutput));
}

}  // namespace weft::mgmt
