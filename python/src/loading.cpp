#include "loading.hpp"

#include <dlfcn.h>
#include <rdma/fabric.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <string>

#include "errors.hpp"

namespace weft::python {
namespace {

pid_t loader = 0;

std::string own_folder() {
  Dl_info module{};
  if (dladdr(&loader, &module) == 0) throw std::runtime_error("weft cannot find its own folder");
  const std::string path = module.dli_fname;
  return path.substr(0, path.rfind('/'));
}

}  // namespace

// Setting the path hides the system's plug-ins, unless it names their folder too. Of two with the
// same name and version, libfabric keeps the first.
void load_providers() {
  if (loader != 0) return;
  constexpr const char* kVariable = "FI_PROVIDER_PATH";
  std::optional<std::string> chosen;
  if (const char* value = std::getenv(kVariable)) chosen = value;
  const std::string path =
      chosen ? *chosen + ":" + own_folder() : own_folder() + ":" WEFT_SYSTEM_PROVIDERS;
  setenv(kVariable, path.c_str(), 1);
  fi_param* parameters = nullptr;
  int count = 0;
  const int status = fi_getparams(&parameters, &count);
  chosen ? setenv(kVariable, chosen->c_str(), 1) : unsetenv(kVariable);
  check(status, "fi_getparams");
  fi_freeparams(parameters);
  loader = getpid();
}

bool forked_since_loading() noexcept { return loader != getpid(); }

}  // namespace weft::python
