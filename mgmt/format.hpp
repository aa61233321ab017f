#pragma once

#include <fmt/core.h>

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft::mgmt {

// "1 cable", "2 switches".
inline std::string counted(size_t count, std::string_view noun) {
  const char* plural = noun.ends_with("ch") ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

inline std::string guid_text(uint64_t guid) { return fmt::format("0x{:016x}", guid); }

inline void append_item(std::string& list, std::string_view item, std::string_view joint = ", ") {
  if (!list.empty()) list += joint;
  list += item;
}

// The whole of `text` must be digits.
inline std::optional<uint64_t> parse_number(std::string_view text, int base = 10) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

inline std::optional<uint64_t> parse_guid(std::string_view text) {
  if (!text.starts_with("0x") && !text.starts_with("0X")) return std::nullopt;
  return parse_number(text.substr(2), 16);
}

}  // namespace weft::mgmt
