#include "terminal.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <weft/mgmt/text.hpp>

#include "environment.hpp"

namespace weft::tools {
namespace {

bool is_terminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && environment("TERM") != "dumb";
}

}  // namespace

std::string printable(std::string_view text) { return mgmt::Text(text).str(); }

std::string coloured(std::FILE* stream, Colour colour, std::string_view text) {
  if (!is_terminal(stream) || !environment("NO_COLOR").empty()) return std::string(text);
  return fmt::format("\x1b[1;{}m{}\x1b[0m", static_cast<int>(colour), text);
}

void print_error(std::string_view message) {
  const std::string line =
      fmt::format("weft: {}: {}\n", coloured(stderr, Colour::kRed, "error"), printable(message));
  std::fputs(line.c_str(), stderr);
}

void print_warning(std::string_view label, std::string_view message) {
  fmt::print(stderr, "weft: {}: {}\n", coloured(stderr, Colour::kYellow, label),
             printable(message));
}

ProgressLine::ProgressLine(bool always)
    : stream_(fdopen(dup(STDERR_FILENO), "w"), std::fclose),
      on_terminal_(is_terminal(stderr)),
      enabled_(stream_ && (always || on_terminal_)) {}

ProgressLine::~ProgressLine() {
  if (enabled_ && on_terminal_) std::fputs("\r\x1b[K", stream_.get());
}

bool ProgressLine::is_due() const { return enabled_ && std::chrono::steady_clock::now() >= next_; }

void ProgressLine::show(std::string_view text) {
  if (!enabled_) return;
  if (on_terminal_) {
    fmt::print(stream_.get(), "\r{}\x1b[K", text);
  } else {
    fmt::print(stream_.get(), "{}\n", text);
  }
  std::fflush(stream_.get());
  next_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(on_terminal_ ? 100 : 1000);
}

}  // namespace weft::tools
