#pragma once

namespace weft::softverbs {

// Gives the cause of a failure that an errno or an event cannot explain, as a driver does in the
// kernel's log. The line goes to standard error, unless set_log() has named another place.
[[gnu::cold, gnu::format(printf, 1, 2)]] void warn(const char* format, ...) noexcept;

// `write` may be called on any thread, under the device's mutex.
void set_log(void (*write)(const char* line)) noexcept;

}  // namespace weft::softverbs
