#include "core/log.hpp"

#include <rdma/providers/fi_log.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <new>
#include <system_error>

#include "weft/fi_ext_weft.h"

namespace weft {
namespace {

void write_line(fi_log_level level, const char* function, int line, const char* format,
                va_list arguments) {
  if (fi_log_enabled(&provider, level, FI_LOG_CORE) == 0) return;
  std::array<char, 512> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  fi_log(&provider, level, FI_LOG_CORE, function, line, "%s\n", text.data());
}

}  // namespace

constinit fi_provider provider{.version = FI_VERSION(WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR),
                               .name = FI_WEFT_PROV_NAME};

void Log::info(const char* format, ...) const {
  va_list arguments;
  va_start(arguments, format);
  write_line(FI_LOG_INFO, function_, line_, format, arguments);
  va_end(arguments);
}

void Log::warn(const char* format, ...) const {
  va_list arguments;
  va_start(arguments, format);
  write_line(FI_LOG_WARN, function_, line_, format, arguments);
  va_end(arguments);
}

Status Log::refuse(Status status, const char* format, ...) const {
  va_list arguments;
  va_start(arguments, format);
  write_line(FI_LOG_WARN, function_, line_, format, arguments);
  va_end(arguments);
  return status;
}

void Log::fail(Status status, const char* format, ...) const {
  va_list arguments;
  va_start(arguments, format);
  write_line(FI_LOG_WARN, function_, line_, format, arguments);
  va_end(arguments);
  throw Error{status};
}

Status status_of_exception() {
  try {
    throw;
  } catch (const Error& error) {
    return error.status;
  } catch (const std::system_error& error) {
    return Log().refuse(from_errno(error.code().value()), "%s", error.what());
  } catch (const std::bad_alloc&) {
    return Log().refuse(Status::kNoMemory, "out of memory");
  } catch (const std::exception& error) {
    return Log().refuse(Status::kOther, "%s", error.what());
  }
}

const char* copy_text(const char* text, char* buffer, size_t size) noexcept {
  if (buffer == nullptr || size == 0) return text;
  std::snprintf(buffer, size, "%s", text);
  return buffer;
}

}  // namespace weft
