#include "plugin.hpp"

#include <weft/fi_ext_weft.h>

#include <filesystem>
#include <stdexcept>

namespace weft::tools {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPluginName = "libweft-fi.so";
constexpr const char* kPathVariable = "FI_PROVIDER_PATH";

// Of an installation, which may have been moved, or of a build tree.
fs::path own_folder() {
  const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  fs::path built = programs.parent_path() / "prov/verbs";
  if (fs::exists(built / kPluginName)) return built;
  const fs::path libraries = fs::path(WEFT_LIBDIR).lexically_relative(WEFT_BINDIR);
  return (programs / libraries / "libfabric").lexically_normal();
}

// A leading @ asks libfabric to keep the order.
std::vector<std::string> folders_in(const std::string& path) {
  return split(path.substr(path.starts_with('@') ? 1 : 0), ':');
}

// Intel's libfabric loads from the first folder alone.
std::string with_first(const std::string& first, const std::string& path) {
  std::string ordered = (path.starts_with('@') ? "@" : "") + first;
  for (const std::string& folder : folders_in(path)) {
    if (folder != first) ordered += ':' + folder;
  }
  return ordered;
}

bool search(Plugin& plugin, const std::vector<std::string>& folders) {
  for (const std::string& folder : folders) {
    plugin.folders_searched.push_back(folder);
    std::error_code unreadable;
    if (!fs::exists(fs::path(folder) / kPluginName, unreadable)) continue;
    plugin.file = fs::path(folder) / kPluginName;
    return true;
  }
  return false;
}

}  // namespace

// The path is always set, since a job may bring a libfabric with another folder of its own. Setting
// it hides the system's plug-ins, unless it names their folder too.
Plugin find_plugin() {
  Plugin plugin;
  const std::string chosen = environment(kPathVariable);
  const std::string system = WEFT_SYSTEM_PROVIDERS;
  std::string path = chosen;
  if (search(plugin, folders_in(chosen))) {
    plugin.found_by_libfabric = true;
    path = with_first(plugin.folders_searched.back(), chosen);
  } else if (search(plugin, {own_folder(), system})) {
    const std::string& folder = plugin.folders_searched.back();
    std::error_code missing;
    const bool is_system = fs::equivalent(folder, system, missing);
    plugin.found_by_libfabric = is_system && chosen.empty();
    path = with_first(folder, !chosen.empty() || is_system ? chosen : system);
  }
  plugin.selection = {{"FI_PROVIDER", FI_WEFT_PROV_NAME}, {kPathVariable, path}};
  return plugin;
}

// The name weft alone would have libfabric drop the alias's entries.
Variables select_as_rxm(const Plugin& plugin) {
  const fs::path alias = fs::path(plugin.file).parent_path() / "as-rxm/libweft-as-rxm-fi.so";
  if (!fs::exists(alias))
    throw std::runtime_error(alias.string() + " is missing: install weft again");
  return {{"FI_PROVIDER", FI_WEFT_PROV_NAME ",verbs"},
          {kPathVariable, with_first(alias.parent_path(), plugin.selection.at(kPathVariable))}};
}

}  // namespace weft::tools
