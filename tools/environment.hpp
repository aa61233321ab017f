// The process's environment, and lists that are kept in one string.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace weft::tools {

using Variables = std::map<std::string, std::string>;

// Empty if it is not set.
std::string environment(const std::string& name);
Variables variables_starting_with(std::string_view prefix);
void set_variables(const Variables& variables);

// Without the empty items.
std::vector<std::string> split(const std::string& list, char separator);

}  // namespace weft::tools
