// Tells the formats apart, and the lines that matter from those that were saved along with them.
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "mgmt/format.hpp"
#include "mgmt/read/readers.hpp"

namespace weft::mgmt {
namespace {

// Comments, the progress of -s, and the headings of -g.
bool is_harmless(std::string_view text) {
  return text.starts_with('#') || text.starts_with("DR path ") || text.starts_with("Chassis ") ||
         text.starts_with("Hostname:") || text == "Non-Chassis Nodes";
}

struct SkippedLines {
  size_t count = 0;
  std::optional<Line> first;

  void add(const Line& line) {
    if (count++ == 0) first = line;
  }

  void note(std::string_view what, std::string_view remark, Parsed& parsed) const {
    if (count == 0) return;
    parsed.notes.push_back(fmt::format("skipped {}, from line {} ({}){}", counted(count, what),
                                       first->number(), excerpt(first->rest()), remark));
  }
};

// A prompt or a title may come before the output or after it, but nothing unknown within it.
class TextReader {
 public:
  void read(Line line) {
    if (is_link_list_line(line)) return read_data(line, link_list_reader);
    if (is_record_line(line)) return read_data(line, record_reader);
    if (is_port_list_line(line)) return read_data(line, port_list_reader);
    if (line.accept(kGapComment)) {
      count_gap(line);
      gaps_.push_back({{}, Text(line.rest())});
    } else if (line.accept("# Initiated from node")) {
      line.word();
      if (line.accept("port")) origin_guid_ = parse_number(line.word(), 16).value_or(0);
    } else if (is_harmless(line.rest())) {
      return;
    } else if (is_warning(line.rest())) {
      read_warning(line);
    } else {
      foreign_.add(line);
      if (reader_ && !interruption_) interruption_ = line;
    }
  }

  Parsed finish() {
    if (!reader_) {
      const std::optional<Line>& line = first_warning_ ? first_warning_ : foreign_.first;
      if (line) line->fail_expecting("a snapshot or ibnetdiscover's output, or iblinkinfo's");
      throw ParseError(1, "the file describes no node");
    }
    Parsed parsed{reader_->finish()};
    parsed.topology.gaps.insert(parsed.topology.gaps.end(), gaps_.begin(), gaps_.end());
    find_origin(parsed.topology);
    for (const Line& loss : losses_) {
      parsed.topology.gaps.push_back(gap_for(program(), loss, parsed.topology));
    }
    warnings_.note("warning", ": not about a lost reply", parsed);
    foreign_.note("line", fmt::format(": not {}'s output", program()), parsed);
    return parsed;
  }

 private:
  using Maker = std::unique_ptr<LineReader> (*)();

  const char* program() const {
    return maker_ == link_list_reader ? "iblinkinfo" : "ibnetdiscover";
  }

  void count_gap(const Line& line) const {
    if (gaps_.size() + losses_.size() < kMaxPorts) return;
    line.fail(fmt::format("more than {} gaps", kMaxPorts));
  }

  void read_warning(const Line& line) {
    if (!first_warning_) first_warning_ = line;
    if (!reports_loss(line.rest())) return warnings_.add(line);
    count_gap(line);
    losses_.push_back(line);
  }

  void read_data(const Line& line, Maker maker) {
    if (interruption_)
      interruption_->fail_expecting(fmt::format("a line of {}'s output", program()));
    if (!reader_) {
      reader_ = maker();
      maker_ = maker;
    }
    if (maker != maker_)
      line.fail("the file mixes formats, of which ibnetdiscover has two and iblinkinfo a third");
    reader_->read(line);
  }

  void find_origin(Topology& topology) const {
    for (NodeId id = 0; origin_guid_ != 0 && id < topology.nodes.size(); ++id) {
      const std::vector<Port>& ports = topology.nodes[id].ports;
      const auto port = std::find_if(ports.begin(), ports.end(),
                                     [&](const Port& each) { return each.guid == origin_guid_; });
      if (port != ports.end()) topology.origin = {id, static_cast<uint8_t>(port - ports.begin())};
    }
  }

  std::unique_ptr<LineReader> reader_;
  Maker maker_ = nullptr;
  std::vector<Gap> gaps_;
  uint64_t origin_guid_ = 0;
  std::optional<Line> first_warning_;
  std::vector<Line> losses_;  // the warnings that become gaps
  SkippedLines warnings_;     // the others
  SkippedLines foreign_;
  std::optional<Line> interruption_;
};

struct CloseFile {
  void operator()(std::FILE* file) const {
    if (file != stdin) std::fclose(file);
  }
};

void require_readable_size(size_t size) {
  if (size > kMaxFileBytes) throw Error(fmt::format("larger than {} MiB", kMaxFileBytes >> 20));
}

}  // namespace

std::string read_file(const std::string& path) {
  const std::unique_ptr<std::FILE, CloseFile> file(path == "-" ? stdin
                                                               : std::fopen(path.c_str(), "rbe"));
  struct stat status {};
  if (!file || fstat(fileno(file.get()), &status) != 0) {
    throw Error(std::generic_category().message(errno));
  }
  require_readable_size(status.st_size);
  std::string content;
  content.reserve(status.st_size);
  std::array<char, 65536> block;
  while (const size_t size = std::fread(block.data(), 1, block.size(), file.get())) {
    require_readable_size(content.size() + size);
    content.append(block.data(), size);
  }
  if (std::ferror(file.get()) != 0) throw Error(std::generic_category().message(errno));
  return content;
}

Parsed parse_topology(std::string_view content) {
  require_readable_size(content.size());
  content = as_text(content);
  const size_t first = content.find_first_not_of(" \t\r\n");
  if (first != content.npos && content[first] == '{') return {read_snapshot(content)};
  TextReader reader;
  Lines lines(content);
  while (const std::optional<Line> line = lines.next()) reader.read(*line);
  return reader.finish();
}

std::vector<size_t> pair_halves(const std::vector<HalfCable>& halves) {
  std::map<std::pair<HalfCable::End, HalfCable::End>, size_t> by_ends;
  for (const HalfCable& half : halves) {
    const auto [earlier, is_new] = by_ends.try_emplace({half.near, half.far}, by_ends.size());
    if (is_new) continue;
    throw ParseError(half.line, fmt::format("repeats line {}: does the file hold two scans?",
                                            halves[earlier->second].line));
  }
  std::vector<size_t> others;
  for (const HalfCable& half : halves) {
    const auto other = by_ends.find({half.far, half.near});
    if (other == by_ends.end()) {
      throw ParseError(
          half.line,
          fmt::format("the cable leads to {} port {}, but no line leads back: is the "
                      "file cut short?",
                      half.far_name.empty() ? guid_text(half.far.first) : excerpt(half.far_name),
                      half.far.second));
    }
    others.push_back(other->second);
  }
  return others;
}

// As in infiniband-diags, the quotes are optional, and the first name for a GUID counts.
NameMap parse_name_map(std::string_view content) {
  NameMap names;
  Lines lines(as_text(content));
  while (std::optional<Line> line = lines.next()) {
    if (line->accept("#")) continue;
    const std::optional<uint64_t> guid = parse_guid(Line(*line).word());
    if (!guid) line->fail_expecting("a GUID such as 0x0002c90300001234");
    line->word();
    const std::string_view rest = line->rest();
    const size_t end = rest.starts_with('"') ? rest.find('"', 1) : rest.find('#');
    Line part(rest.substr(0, rest.starts_with('"') && end != rest.npos ? end + 1 : end),
              line->number());
    const std::string_view name = rest.starts_with('"') ? part.enclosed("\"", "\"") : part.rest();
    if (name.empty()) line->fail_expecting("a name");
    if (names.size() == kMaxNodes) line->fail(fmt::format("more than {} names", kMaxNodes));
    names.emplace(*guid, description_from(name, line->number()));
  }
  return names;
}

void rename_nodes(Topology& topology, const NameMap& names) {
  for (Node& node : topology.nodes) {
    if (const auto it = names.find(node.guid); it != names.end()) node.description = it->second;
  }
}

}  // namespace weft::mgmt
