#pragma once

#include <weft/mgmt/files.hpp>

namespace weft::mgmt {

// One line of a file, read from left to right. Blanks before each item are skipped. What is not
// as expected is a ParseError.
class Line {
 public:
  Line(std::string_view text, size_t number);

  size_t number() const noexcept { return number_; }
  std::string_view rest() const noexcept { return rest_; }

  bool accept(std::string_view literal);
  void expect(std::string_view literal);
  // Passes over everything up to the first `literal`, and over that.
  void until(std::string_view literal);
  std::string_view word();
  uint64_t decimal(std::string_view what, uint64_t lowest, uint64_t highest);
  // With or without "0x".
  uint64_t hexadecimal(std::string_view what, uint64_t highest = UINT64_MAX);
  uint8_t port_number() { return static_cast<uint8_t>(decimal("a port number", 1, 255)); }
  uint16_t lid() { return static_cast<uint16_t>(decimal("a LID", 0, UINT16_MAX)); }
  uint8_t lmc() { return static_cast<uint8_t>(decimal("an LMC", 0, 7)); }
  // Up to the line's last `closing`, since names hold any character, and nothing escapes them.
  std::string_view enclosed(std::string_view opening, std::string_view closing);
  Rate rate(std::string_view text) const;

  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  void skip(size_t size);
  uint64_t digits(std::string_view what, int base, uint64_t lowest, uint64_t highest);

  std::string_view rest_;
  size_t number_;
};

// The lines of a text that are neither empty nor blank, whichever way they end.
class Lines {
 public:
  explicit Lines(std::string_view content);
  std::optional<Line> next();

 private:
  std::string_view rest_;
  size_t number_ = 0;
};

// Refuses what is not text, and drops a byte order mark.
std::string_view as_text(std::string_view content);
// The start of some input, for a message.
std::string excerpt(std::string_view raw);
Text description_from(std::string_view raw, size_t line);
NodeId add_node_at(size_t line, Topology& topology, Node node, uint8_t port_count);

}  // namespace weft::mgmt
