// Threads inside one side of a case.
#pragma once

#include <cstddef>
#include <functional>

namespace weft::fabtests {

inline constexpr size_t thread_count = 4;

// Calls `body(index)` on `thread_count` threads that start together, and waits for them all.
void in_threads(const std::function<void(size_t)>& body);

}  // namespace weft::fabtests
