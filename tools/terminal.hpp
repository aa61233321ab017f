// What every subcommand shows its user in the same way.
#pragma once

#include <chrono>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace weft::tools {

// Exit statuses, as diff(1) has them.
inline constexpr int kAllWell = 0;
inline constexpr int kFoundSomething = 1;
inline constexpr int kFailed = 2;

enum class Colour { kRed = 31, kGreen = 32, kYellow = 33 };

// One line of UTF-8 that a terminal shows and does not obey.
std::string printable(std::string_view text);

// Plain, unless `stream` is a terminal and NO_COLOR is not set.
std::string coloured(std::FILE* stream, Colour colour, std::string_view text);

// "weft: LABEL: message", on standard error.
void print_error(std::string_view message);
void print_warning(std::string_view label, std::string_view message);

// One line on standard error that is rewritten as work goes on, and erased at the end. If that
// is no terminal, nothing is shown unless `always`, and then a line a second.
class ProgressLine {
 public:
  explicit ProgressLine(bool always);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  bool is_due() const;
  void show(std::string_view text);

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;  // a child may redirect its stderr
  bool on_terminal_;
  bool enabled_;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace weft::tools
