#include "mpi.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <optional>

#include "fabric/isolated.hpp"

namespace weft::tools {
namespace {

namespace fs = std::filesystem;

// With links followed, as far as the MPI's own folder.
std::optional<fs::path> find_program(const std::string& name) {
  const bool has_folder = name.find('/') != name.npos;
  for (const std::string& folder : split(has_folder ? "." : environment("PATH"), ':')) {
    const fs::path file = fs::path(folder) / name;
    if (access(file.c_str(), X_OK) == 0) return fs::canonical(file);
  }
  return std::nullopt;
}

// Empty if it is missing or fails.
std::string output_of(const fs::path& program, const char* argument) {
  const Ending ending = run_isolated({}, [&] {
    execl(program.c_str(), program.c_str(), argument, nullptr);
    fabtests::fail(std::strerror(errno));
  });
  return ending.succeeded ? ending.output : "";
}

// The rest of the first line that starts with `label`.
std::string field(const std::string& output, std::string_view label) {
  for (const std::string& line : split(output, '\n')) {
    const size_t start = line.find_first_not_of(" \t", label.size());
    if (line.starts_with(label) && start != line.npos) return line.substr(start);
  }
  return {};
}

bool is_hydra(const fs::path& launcher) { return launcher.filename() == "mpiexec.hydra"; }

std::optional<Finding> judge_mpich(const fs::path& launcher) {
  const std::string output = output_of(launcher.parent_path() / "mpichversion", nullptr);
  const std::string device = field(output, "MPICH Device:");
  if (device.empty()) return std::nullopt;
  const std::string name =
      fmt::format("MPICH {} ({}), {}", field(output, "MPICH Version:"), device, launcher.string());
  if (device.starts_with("ch4") && device.find("ofi") != device.npos) {
    return Finding{Level::kOk, "mpi", name};
  }
  return Finding{
      Level::kProblem, "mpi", name + ", was built without libfabric",
      "Use Open MPI, or an MPICH configured --with-device=ch4:ofi --with-libfabric=DIR."};
}

std::optional<Finding> judge_open_mpi(const fs::path& launcher) {
  const std::string output = output_of(launcher.parent_path() / "ompi_info", "--parsable");
  const std::string version = field(output, "ompi:version:full:");
  if (version.empty()) return std::nullopt;
  const std::string name = fmt::format("Open MPI {}, {}", version, launcher.string());
  if (!field(output, "mca:mtl:ofi:").empty()) return Finding{Level::kOk, "mpi", name};
  return Finding{Level::kProblem, "mpi", name + ", has no ofi component",
                 "Use an Open MPI that was configured --with-ofi."};
}

}  // namespace

Finding check_installed_mpi() {
  std::optional<fs::path> launcher = find_program("mpirun");
  if (!launcher) launcher = find_program("mpiexec");
  if (!launcher) {
    return {Level::kNote, "mpi", "there is no mpirun or mpiexec in PATH",
            "For MPI jobs, install Open MPI (Debian: openmpi-bin) or load its module."};
  }
  return (is_hydra(*launcher) ? judge_mpich(*launcher) : judge_open_mpi(*launcher))
      .value_or(Finding{
          Level::kNote, "mpi", launcher->string() + " belongs to an MPI that weft does not know",
          "Tell it to use libfabric, and check with FI_LOG_LEVEL=info that it does."});
}

Findings check_launcher(const std::string& program) {
  const std::optional<fs::path> launcher = find_program(program);
  if (!launcher || !is_hydra(*launcher)) return {};
  const std::optional<Finding> finding = judge_mpich(*launcher);
  return finding ? Findings{*finding} : Findings{};
}

}  // namespace weft::tools
