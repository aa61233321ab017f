// Running a command as a child, for a parent that has something to say afterwards.
#pragma once

#include <functional>

namespace weft::tools {

// `become` runs in the child, and returns a status only if it could not exec. Signals that another
// process sends are passed on. Returns the child's status as a shell would give it.
int supervise(const std::function<int()>& become);

}  // namespace weft::tools
