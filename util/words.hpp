#pragma once

#include <algorithm>
#include <string_view>

namespace weft {

// Visits the items of a list that is separated by commas or blanks. Null is an empty list.
template <class Fn>
void for_each_word(const char* list, Fn visit) {
  for (std::string_view rest = list != nullptr ? list : ""; !rest.empty();) {
    const size_t end = std::min(rest.find_first_of(", \t\r\n"), rest.size());
    if (end != 0) visit(rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
}

}  // namespace weft
