#include "mpi.hpp"

#include <fmt/core.h>
#include <rdma/fabric.h>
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
    if (access(file.c_str(), X_OK) == 0 && fs::is_regular_file(file)) return fs::canonical(file);
  }
  return std::nullopt;
}

// Empty if it is missing or fails.
template <class... Words>
std::string output_of(const fs::path& program, Words... arguments) {
  const Ending ending = run_isolated({}, [&] {
    execl(program.c_str(), program.c_str(), arguments..., nullptr);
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

struct Mpi {
  Finding finding;
  std::vector<fs::path> parts{};  // programs and libraries, of which one may link libfabric
};

bool is_hydra(const fs::path& launcher) { return launcher.filename() == "mpiexec.hydra"; }
bool is_intel(const fs::path& launcher) { return fs::exists(launcher.parent_path() / "impi_info"); }

std::optional<fs::path> find_launcher() {
  const std::optional<fs::path> launcher = find_program("mpirun");
  return launcher ? launcher : find_program("mpiexec");
}

std::optional<Mpi> judge_mpich(const fs::path& launcher) {
  const fs::path informer = launcher.parent_path() / "mpichversion";
  const std::string output = output_of(informer);
  const std::string device = field(output, "MPICH Device:");
  if (device.empty()) return std::nullopt;
  const std::string name =
      fmt::format("MPICH {} ({}), {}", field(output, "MPICH Version:"), device, launcher.string());
  if (device.starts_with("ch4") && device.find("ofi") != device.npos) {
    return Mpi{{Level::kOk, "mpi", name}, {informer}};
  }
  return Mpi{{Level::kProblem, "mpi", name + ", was built without libfabric",
              "Use Open MPI, or an MPICH configured --with-device=ch4:ofi --with-libfabric=DIR."}};
}

std::optional<Mpi> judge_open_mpi(const fs::path& launcher) {
  const fs::path informer = launcher.parent_path() / "ompi_info";
  const std::string output = output_of(informer, "--parsable");
  const std::string version = field(output, "ompi:version:full:");
  if (version.empty()) return std::nullopt;
  const std::string name = fmt::format("Open MPI {}, {}", version, launcher.string());
  if (field(output, "mca:mtl:ofi:").empty()) {
    return Mpi{{Level::kProblem, "mpi", name + ", has no ofi component",
                "Use an Open MPI that was configured --with-ofi."}};
  }
  const fs::path components =
      field(output_of(informer, "--parsable", "--path", "pkglibdir"), "path:pkglibdir:");
  return Mpi{{Level::kOk, "mpi", name}, {components / "mca_btl_ofi.so", informer}};
}

// Empty if none of them links it.
std::string libfabric_of(const std::vector<fs::path>& parts) {
  for (const fs::path& part : parts) {
    const std::string found =
        field(output_of("/usr/bin/ldd", part.c_str()), fmt::format("\t{} =>", kLibfabric));
    if (!found.empty())
      return found.starts_with('/') ? found.substr(0, found.rfind(" (")) : kLibfabric;
  }
  return {};
}

// It opens the library by name, and looks beside its own first.
std::string libfabric_of_intel(const fs::path& launcher) {
  const fs::path own = launcher.parent_path().parent_path() / "lib" / kLibfabric;
  const std::string chosen = environment("I_MPI_OFI_LIBRARY");
  return !chosen.empty() ? chosen : fs::exists(own) ? own.string() : kLibfabric;
}

Finding judge_libfabric(const std::string& library, const Survey& usual) {
  if (library.empty()) {
    return {Level::kWarning, "mpi", "it links no libfabric.so.1, so any that it has is built in",
            "Check with `weft run --report` that a job uses weft."};
  }
  std::error_code missing;
  const bool is_usual = library == kLibfabric || fs::equivalent(library, usual.library, missing);
  const Survey survey = is_usual ? usual : take_survey(library);
  for (const Finding& found : check_software(survey)) {
    if (found.level == Level::kProblem)
      return {found.level, "mpi", fmt::format("with its {}: {}", library, found.message),
              found.cure};
  }
  if (survey.offers.empty() && !usual.offers.empty()) {
    return {Level::kProblem, "mpi", "weft offers no device in its " + library,
            "Run a job with FI_LOG_LEVEL=info to see why."};
  }
  return {Level::kOk, "mpi",
          fmt::format("it loads libfabric {}.{}, {}, which loads weft",
                      FI_MAJOR(survey.library_version), FI_MINOR(survey.library_version),
                      survey.library)};
}

}  // namespace

Findings check_installed_mpi(const Survey& survey) {
  const std::optional<fs::path> launcher = find_launcher();
  if (!launcher) {
    return {{Level::kNote, "mpi", "there is no mpirun or mpiexec in PATH",
             "For MPI jobs, install Open MPI (Debian: openmpi-bin) or load its module."}};
  }
  if (is_intel(*launcher)) {
    return {{Level::kOk, "mpi", "Intel MPI, " + launcher->string()},
            judge_libfabric(libfabric_of_intel(*launcher), survey)};
  }
  const std::optional<Mpi> mpi =
      is_hydra(*launcher) ? judge_mpich(*launcher) : judge_open_mpi(*launcher);
  if (!mpi) {
    return {{Level::kNote, "mpi", launcher->string() + " belongs to an MPI that weft does not know",
             "Tell it to use libfabric, and check with `weft run --report` that it does."}};
  }
  if (mpi->parts.empty()) return {mpi->finding};
  return {mpi->finding, judge_libfabric(libfabric_of(mpi->parts), survey)};
}

// MPICH's own launcher decides, whatever else is installed.
bool may_use_intel_mpi(const std::string& program) {
  std::optional<fs::path> launcher = find_program(program);
  if (launcher && (is_intel(*launcher) || is_hydra(*launcher))) return is_intel(*launcher);
  launcher = find_launcher();
  return !environment("I_MPI_ROOT").empty() || (launcher && is_intel(*launcher));
}

Findings check_launcher(const std::string& program) {
  const std::optional<fs::path> launcher = find_program(program);
  if (!launcher || !is_hydra(*launcher)) return {};
  const std::optional<Mpi> mpi = judge_mpich(*launcher);
  return mpi ? Findings{mpi->finding} : Findings{};
}

}  // namespace weft::tools
