#pragma once

namespace weft::python {

// Starts libfabric, with the plug-in beside this module on its path. Only the first call acts.
// It is not done on import: libfabric opens every NIC as it starts, which bars them to a forked
// child. Needs the GIL.
void load_providers();

// Whether this process has inherited libfabric's open NICs from the one that started it.
bool forked_since_loading() noexcept;

}  // namespace weft::python
