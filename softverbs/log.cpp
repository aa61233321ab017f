#include "softverbs/log.hpp"

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>

namespace weft::softverbs {
namespace {

void write_to_stderr(const char* line) { std::fprintf(stderr, "softverbs: %s\n", line); }

constinit std::atomic<void (*)(const char*)> log_writer{write_to_stderr};

}  // namespace

void warn(const char* format, ...) noexcept {
  std::array<char, 256> line{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(line.data(), line.size(), format, arguments);
  va_end(arguments);
  log_writer.load()(line.data());
}

void set_log(void (*write)(const char*)) noexcept { log_writer = write; }

}  // namespace weft::softverbs
