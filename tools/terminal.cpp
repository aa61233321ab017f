#include "terminal.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

namespace weft::tools {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_terminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && environment("TERM") != "dumb";
}

}  // namespace

std::string coloured(std::FILE* stream, Colour colour, std::string_view text) {
  if (!is_terminal(stream) || !environment("NO_COLOR").empty()) return std::string(text);
  return fmt::format("\x1b[1;{}m{}\x1b[0m", static_cast<int>(colour), text);
}

void print_error(std::string_view message) {
  const std::string line =
      fmt::format("weft: {}: {}\n", coloured(stderr, Colour::kRed, "error"), message);
  std::fputs(line.c_str(), stderr);
}

void print_warning(std::string_view label, std::string_view message) {
  fmt::print(stderr, "weft: {}: {}\n", coloured(stderr, Colour::kYellow, label), message);
}

ProgressLine::ProgressLine(bool always)
    : on_terminal_(is_terminal(stderr)), enabled_(always || on_terminal_) {}

ProgressLine::~ProgressLine() {
  if (on_terminal_) std::fputs("\r\x1b[K", stderr);
}

bool ProgressLine::is_due() const { return enabled_ && std::chrono::steady_clock::now() >= next_; }

void ProgressLine::show(std::string_view text) {
  if (!enabled_) return;
  if (on_terminal_) {
    fmt::print(stderr, "\r{}\x1b[K", text);
  } else {
    fmt::print(stderr, "{}\n", text);
  }
  next_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(on_terminal_ ? 100 : 1000);
}

}  // namespace weft::tools
