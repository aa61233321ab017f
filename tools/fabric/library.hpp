// libfabric, loaded on demand. Linked in, Debian's would delay every command by a fifth of a second
// and take over its signals, and without it the program could not start to say so.
#pragma once

#include <string>

namespace weft::tools {

inline constexpr const char* kLibfabric = "libfabric.so.1";

// Returns the library's file, or throws the loader's error. Any fi_* call loads it too.
std::string load_libfabric(const std::string& file);

}  // namespace weft::tools
