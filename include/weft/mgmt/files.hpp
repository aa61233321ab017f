// Reading and writing topologies.
#pragma once

#include <iosfwd>
#include <weft/mgmt/checks.hpp>
#include <weft/mgmt/topology.hpp>

namespace weft::mgmt {

inline constexpr size_t kMaxFileBytes = size_t{512} << 20;
inline constexpr size_t kMaxDescriptionBytes = 256;
inline constexpr unsigned kSnapshotVersion = 1;

// The message starts with "line N: ".
class ParseError : public Error {
 public:
  ParseError(size_t line, std::string_view cause);
  size_t line() const noexcept { return line_; }

 private:
  size_t line_;
};

// A whole file, or standard input for "-". Throws past kMaxFileBytes.
std::string read_file(const std::string& path);

struct Parsed {
  Topology topology;
  std::vector<std::string> notes;  // on lines that were skipped
};

// Takes a snapshot, ibnetdiscover's default or -p output, iblinkinfo's, or a topology written for
// ibsim.
Parsed parse_topology(std::string_view content);

// infiniband-diags' node name map: lines of `0xGUID "name"`.
using NameMap = std::map<uint64_t, Text>;
NameMap parse_name_map(std::string_view content);
void rename_nodes(Topology& topology, const NameMap& names);

// An M_Key, in decimal or after "0x", with any lines of comments. An error never quotes the text.
uint64_t parse_management_key(std::string_view content);

void write_summary(std::ostream& out, const Topology& topology);
void write_snapshot(std::ostream& out, const Topology& topology);
void write_ibnetdiscover(std::ostream& out, const Topology& topology);
// The first leaves out the hosts' domains, unless two hosts differ in nothing else.
void write_slurm(std::ostream& out, const Topology& topology);
void write_slurm_fqdn(std::ostream& out, const Topology& topology);
// These mark what check() finds. The first has a row for each cable.
void write_csv(std::ostream& out, const Topology& topology);
void write_graphviz(std::ostream& out, const Topology& topology);
void write_svg(std::ostream& out, const Topology& topology);

void write_findings_json(std::ostream& out, const std::vector<Finding>& findings,
                         const std::vector<std::string>& doubts = {});
void write_news_json(std::ostream& out, const News& news, const std::vector<std::string>& doubts);
// Takes what those two write about a check. The findings have no ports.
std::vector<Finding> parse_findings(std::string_view content);

}  // namespace weft::mgmt
