// Reads an M_Key. Even a malformed one is nearly the secret, so no message has any of the text.
#include "mgmt/format.hpp"
#include "mgmt/read/line.hpp"

namespace weft::mgmt {

uint64_t parse_management_key(std::string_view content) {
  std::optional<uint64_t> key;
  Lines lines(as_text(content));
  while (std::optional<Line> line = lines.next()) {
    if (line->accept("#")) continue;
    if (key) line->fail("expected one key, but there is more");
    const std::string_view text = line->rest();
    key = parse_guid(text);
    if (key) continue;
    if (text.size() > 1 && text.starts_with('0') && parse_number(text)) {
      line->fail("a key with a leading zero may be octal, decimal or hexadecimal: use 0x");
    }
    key = parse_number(text);
    if (!key) line->fail("expected only a key of up to 64 bits, in decimal or after 0x");
  }
  if (!key) throw Error("there is no key in it");
  return *key;
}

}  // namespace weft::mgmt
