#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>
#include <weft/mgmt/text.hpp>

namespace weft::mgmt {
namespace {

struct Character {
  uint32_t code = 0;
  size_t size = 0;  // zero if the bytes are not UTF-8
};

bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

Character first_character(std::string_view text) {
  static constexpr uint32_t kLowest[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t size = std::countl_one(lead);
  if (size == 0) return {lead, 1};
  if (size == 1 || size > 4 || size > text.size()) return {};
  uint32_t code = lead & (0x7f >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if (!is_continuation(byte)) return {};
    code = code << 6 | (byte & 0x3f);
  }
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kLowest[size] || code > 0x10ffff || surrogate) return {};
  return {code, size};
}

bool is_active(uint32_t code) {
  static constexpr std::pair<uint32_t, uint32_t> kRanges[] = {
      {0x00, 0x1f},       {0x7f, 0x9f},      // controls
      {0x61c, 0x61c},     {0x200b, 0x200f},  // direction marks, characters of no width
      {0x2028, 0x202e},   {0x2060, 0x206f},  // line breaks, direction overrides
      {0xfeff, 0xfeff},   {0xfffe, 0xffff},  // the last two are not allowed in XML
      {0xe0000, 0xe007f},                    // invisible tags
  };
  return std::any_of(std::begin(kRanges), std::end(kRanges),
                     [&](auto range) { return code >= range.first && code <= range.second; });
}

}  // namespace

Text::Text(std::string_view raw) {
  text_.reserve(raw.size());
  while (!raw.empty()) {
    const Character next = first_character(raw);
    if (next.size == 0) {
      text_ += "\xef\xbf\xbd";
    } else {
      text_ += is_active(next.code) ? " " : raw.substr(0, next.size);
    }
    raw.remove_prefix(std::max<size_t>(next.size, 1));
  }
}

std::string Text::quoted() const {
  std::string result = "\"";
  for (const char byte : text_) {
    if (byte == '"' || byte == '\\') result += '\\';
    result += byte;
  }
  return result + '"';
}

Text Text::shortened(size_t characters) const {
  std::vector<size_t> starts;
  for (size_t at = 0; at < text_.size(); ++at) {
    if (!is_continuation(text_[at])) starts.push_back(at);
  }
  if (starts.size() <= characters) return *this;
  if (characters == 0) return {};
  starts.push_back(text_.size());
  const size_t tail = starts[starts.size() - 1 - (characters - 1) / 2];
  return Text(text_.substr(0, starts[characters / 2]) + "\xe2\x80\xa6" + text_.substr(tail));
}

}  // namespace weft::mgmt
