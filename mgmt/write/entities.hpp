#pragma once

#include <string>
#include <string_view>

namespace weft::mgmt {

// For XML's text, and for Graphviz's labels, which have the same entities.
inline std::string with_entities(std::string_view text) {
  std::string result;
  for (const char c : text) {
    switch (c) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      default: result += c;
    }
  }
  return result;
}

}  // namespace weft::mgmt
