#include "mgmt/read/line.hpp"

#include <algorithm>

#include "mgmt/format.hpp"

namespace weft::mgmt {
namespace {

constexpr std::string_view kBlanks = " \t";

}  // namespace

ParseError::ParseError(size_t line, std::string_view cause)
    : Error(fmt::format("line {}: {}", line, cause)), line_(line) {}

Line::Line(std::string_view text, size_t number)
    : rest_(text.substr(0, text.find_last_not_of(kBlanks) + 1)), number_(number) {
  skip(0);
}

void Line::skip(size_t size) {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(kBlanks, size), rest_.size()));
}

bool Line::accept(std::string_view literal) {
  if (!rest_.starts_with(literal)) return false;
  skip(literal.size());
  return true;
}

void Line::expect(std::string_view literal) {
  if (!accept(literal)) fail_expecting(fmt::format("`{}`", literal));
}

void Line::until(std::string_view literal) {
  rest_.remove_prefix(std::min(rest_.find(literal), rest_.size()));
  expect(literal);
}

std::string_view Line::word() {
  const std::string_view result = rest_.substr(0, rest_.find_first_of(kBlanks));
  skip(result.size());
  return result;
}

uint64_t Line::digits(std::string_view what, int base, uint64_t lowest, uint64_t highest) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value, base);
  const std::string_view text(rest_.data(), end - rest_.data());
  if (text.empty()) fail_expecting(what);
  if (error != std::errc() || value < lowest || value > highest) {
    fail(fmt::format("{} is out of range for {}", excerpt(text), what));
  }
  skip(text.size());
  return value;
}

uint64_t Line::decimal(std::string_view what, uint64_t lowest, uint64_t highest) {
  return digits(what, 10, lowest, highest);
}

uint64_t Line::hexadecimal(std::string_view what, uint64_t highest) {
  if (!accept("0x")) accept("0X");
  return digits(what, 16, 0, highest);
}

std::string_view Line::enclosed(std::string_view opening, std::string_view closing) {
  if (!rest_.starts_with(opening)) fail_expecting(fmt::format("a name after `{}`", opening));
  const size_t end = rest_.rfind(closing);
  if (end == rest_.npos || end < opening.size()) {
    fail(fmt::format("the name {} lacks its closing `{}`", excerpt(rest_), closing));
  }
  const std::string_view result = rest_.substr(opening.size(), end - opening.size());
  skip(end + closing.size());
  return result;
}

Rate Line::rate(std::string_view text) const {
  if (const std::optional<Rate> known = Rate::parse(text)) return *known;
  fail(excerpt(text) + " is not a rate between 1xSDR and 12xXDR");
}

void Line::fail(std::string_view cause) const { throw ParseError(number_, cause); }

void Line::fail_expecting(std::string_view what) const {
  fail(fmt::format("expected {}, but found {}", what,
                   rest_.empty() ? "the end of the line" : excerpt(rest_)));
}

Lines::Lines(std::string_view content) : rest_(content) {}

std::optional<Line> Lines::next() {
  while (!rest_.empty()) {
    const auto ends_line = [](char c) { return c == '\n' || c == '\r'; };
    const size_t size = std::find_if(rest_.begin(), rest_.end(), ends_line) - rest_.begin();
    const Line line(rest_.substr(0, size), ++number_);
    rest_.remove_prefix(size);
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<size_t>(rest_.size(), 1));
    if (!line.rest().empty()) return line;
  }
  return std::nullopt;
}

std::string_view as_text(std::string_view content) {
  if (const size_t zero = content.find('\0'); zero != content.npos) {
    throw ParseError(
        std::count(content.begin(), content.begin() + zero, '\n') + 1,
        "a zero byte: the file is compressed, binary or UTF-16, and must be UTF-8 text");
  }
  return content.starts_with("\xef\xbb\xbf") ? content.substr(3) : content;
}

std::string excerpt(std::string_view raw) {
  constexpr size_t kShown = 40;
  return Text(raw.substr(0, kShown)).quoted() + (raw.size() > kShown ? "..." : "");
}

Text description_from(std::string_view raw, size_t line) {
  if (raw.size() <= kMaxDescriptionBytes) {
    Text text(raw);
    if (text.str().size() <= kMaxDescriptionBytes) return text;
  }
  throw ParseError(
      line, fmt::format("the name {} is longer than {} bytes", excerpt(raw), kMaxDescriptionBytes));
}

NodeId add_node_at(size_t line, Topology& topology, Node node, uint8_t port_count) {
  try {
    return topology.add_node(std::move(node), port_count);
  } catch (const Error& error) {
    throw ParseError(line, error.what());
  }
}

}  // namespace weft::mgmt
