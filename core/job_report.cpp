#include "core/job_report.hpp"

#include <fcntl.h>

#include <climits>
#include <cstdarg>
#include <cstdio>

#include "core/log.hpp"
#include "util/fd.hpp"

namespace weft::job_report {
namespace {

using stat_wire::Record;

const char* path() noexcept {
  static const auto kept = [] {
    std::array<char, PATH_MAX> copy{};
    char* value = nullptr;
    if (fi_param_get_str(&provider, "REPORT", &value) == 0 && value != nullptr)
      copy_text(value, copy.data(), copy.size());
    return copy;
  }();
  return kept.data();
}

}  // namespace

bool is_wanted() noexcept { return *path() != '\0'; }

// One write at the end of a file is whole, whoever else is writing.
void add(Record record) noexcept {
  if (!is_wanted()) return;
  record.version = stat_wire::kVersion;
  record.process = getpid();
  const Fd file(open(path(), O_WRONLY | O_APPEND | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
  if (!file || write(file.get(), &record, sizeof record) != sizeof record)
    Log().info("cannot add to FI_WEFT_REPORT: %s", describe(from_errno(errno)));
}

void add_text(Record::Kind kind, std::string_view text) noexcept {
  Record record{.kind = kind};
  text.copy(record.text.data(), record.text.size());
  add(record);
}

void add_slow_path(const char* format, ...) {
  decltype(Record::text) text{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  Log().info("slow path: %s", text.data());
  add_text(Record::Kind::kSlowPath, text.data());
}

}  // namespace weft::job_report
