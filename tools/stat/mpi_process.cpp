#include "mpi_process.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <fstream>

#include "../environment.hpp"

namespace weft::tools::stat {
namespace {

Variables environment_of(pid_t pid) {
  Variables variables;
  std::ifstream file(fmt::format("/proc/{}/environ", pid));
  for (std::string entry; std::getline(file, entry, '\0');) {
    const size_t equals = entry.find('=');
    if (equals != entry.npos) variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return variables;
}

bool has_loaded(pid_t pid, std::string_view library) {
  std::ifstream maps(fmt::format("/proc/{}/maps", pid));
  for (std::string line; std::getline(maps, line);) {
    if (line.find(library) != line.npos) return true;
  }
  return false;
}

}  // namespace

// Intel MPI has MPICH's name and another layout. Either of the others can be told to change its
// own.
MpiProcess MpiProcess::of(pid_t pid) {
  const Variables variables = environment_of(pid);
  const auto any_starts_with = [&](std::string_view prefix) {
    const auto next = variables.lower_bound(std::string(prefix));
    return next != variables.end() && next->first.starts_with(prefix);
  };
  MpiProcess found;
  for (const char* name : {"SLURM_PROCID", "PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK"}) {
    if (!variables.contains(name)) continue;
    const std::string& text = variables.at(name);
    int rank = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), rank).ec == std::errc())
      found.rank = rank;
  }
  if (has_loaded(pid, "/libmpi.so.40")) {
    if (!any_starts_with("OMPI_MCA_mtl_ofi_tag_mode")) found.layout = Layout::kOpenMpi;
  } else if (has_loaded(pid, "/libmpi.so.12") || has_loaded(pid, "/libmpich.so.12")) {
    const auto changes = {"I_MPI_ROOT", "I_MPI_INFO", "MPIR_CVAR_CH4_OFI_TAG_BITS",
                          "MPIR_CVAR_CH4_OFI_ENABLE_DATA"};
    if (std::ranges::none_of(changes, any_starts_with)) found.layout = Layout::kMpich;
  }
  return found;
}

// MPICH's context has 20 bits, of which the lowest four tell the parts of a communicator apart.
auto MpiProcess::decode(uint64_t tag) const -> std::optional<Envelope> {
  if (layout == Layout::kOpenMpi)
    return Envelope{static_cast<int32_t>(tag), static_cast<uint32_t>(tag >> 34)};
  if (layout == Layout::kMpich)
    return Envelope{static_cast<int32_t>(tag & INT32_MAX),
                    static_cast<uint32_t>(tag >> 35) & 0xFFFF};
  return std::nullopt;
}

}  // namespace weft::tools::stat
