// Text from the fabric or from a file, and the library's errors.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace weft::mgmt {

// One line of valid UTF-8 that a terminal shows and does not obey. Any host can set its own
// description, so the library keeps foreign text in no other type.
class Text {
 public:
  Text() = default;
  // Control characters and those that reorder or hide text become spaces, and bytes that are not
  // UTF-8 become U+FFFD.
  explicit Text(std::string_view raw);

  const std::string& str() const noexcept { return text_; }
  // In double quotes, with backslashes before `"` and `\`. This is also a JSON string.
  std::string quoted() const;
  // At most that many characters, with an ellipsis for any that are left out of the middle.
  Text shortened(size_t characters) const;

  bool operator==(const Text&) const = default;

 private:
  std::string text_;
};

// The base of what the library throws. The message names the cause, and is fit for a terminal.
class Error : public std::runtime_error {
 public:
  explicit Error(std::string_view message) : std::runtime_error(Text(message).str()) {}
};

}  // namespace weft::mgmt
