#include "settings.hpp"

#include <fmt/format.h>
#include <weft/fi_ext_weft.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "../terminal.hpp"

namespace weft::tools {
namespace {

constexpr const char* kPml = "OMPI_MCA_pml";

// Open MPI has two ways to use libfabric: pml cm leaves matching to weft, and pml ob1 does its own.
enum class Messages { kTagged, kUntagged };

// Tagged messages are faster, but the user must ask for them. With them MPI_Mrecv delivers wrong
// data for a derived datatype, and under Open MPI 4 cancelling a send crashes.
Messages choose_messages(const Variables& options) {
  const std::string pml = options.contains(kPml) ? options.at(kPml) : environment(kPml);
  return pml == "cm" ? Messages::kTagged : Messages::kUntagged;
}

// With any other value, messages could take another way.
Variables required_settings(Messages messages, const JobOptions& job) {
  Variables settings{{"MPIR_CVAR_CH4_NETMOD", "ofi"}};
  if (job.has_intel_mpi) settings.emplace("I_MPI_OFI_PROVIDER", FI_WEFT_PROV_NAME);
  if (job.force_local) settings.emplace("MPIR_CVAR_NOLOCAL", "1");
  if (messages == Messages::kUntagged) {
    settings.insert({{kPml, "ob1"},
                     {"OMPI_MCA_btl", "self,ofi"},
                     {"OMPI_MCA_btl_ofi_mode", "2"},
                     {"OMPI_MCA_btl_ofi_provider_include", FI_WEFT_PROV_NAME}});
  } else {
    settings.insert({{kPml, "cm"},
                     {"OMPI_MCA_mtl", "ofi"},
                     {"OMPI_MCA_mtl_ofi_provider_include", FI_WEFT_PROV_NAME}});
  }
  return settings;
}

// The user's own values stand.
Variables default_settings(Messages messages, const JobOptions& job) {
  Variables settings{
      {"OMPI_MCA_btl", "self,ofi"},
      {"OMPI_MCA_osc", "sm,rdma"},
      {"OMPI_MCA_osc_rdma_btls", "ofi"},
      // Open MPI's accumulates are wrong unless it is kept from the network's atomics.
      {"OMPI_MCA_osc_rdma_network_max_amo", "0"},
      // This is Open MPI 5's value, which gives MPI_Win_allocate within a host to osc sm. There the
      // osc rdma of 4.1.4 crashes in a compare-and-swap on the caller's own rank.
      {"OMPI_MCA_osc_rdma_priority", "20"}};
  // When ob1 moves a message by RDMA, it overruns a receive that is too short, and it can hang on a
  // send from read-only memory.
  if (messages == Messages::kUntagged) {
    settings.emplace("OMPI_MCA_pml_ob1_max_rdma_per_request", "0");
  }
  // Without its own shared memory, Intel MPI still knows which ranks share a host. Its atomics
  // overrun the provider's limit, and fail in a dynamic window.
  if (job.has_intel_mpi)
    settings.insert({{"I_MPI_FABRICS", "ofi"}, {"MPIR_CVAR_CH4_OFI_ENABLE_ATOMICS", "0"}});
  return settings;
}

bool is_among(const std::string& word, std::initializer_list<const char*> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// What the options of Open MPI's and MPICH's launchers set, by the names of the variables.
Variables set_by_options(const std::vector<std::string>& command) {
  Variables set;
  for (size_t i = 1; i + 1 < command.size(); ++i) {
    const std::string& name = command[i + 1];
    const size_t equals = name.find('=');
    const std::string next = i + 2 < command.size() ? command[i + 2] : "";
    if (is_among(command[i], {"--mca", "-mca", "--gmca", "-gmca", "--omca"})) {
      set["OMPI_MCA_" + name] = next;
    } else if (is_among(command[i], {"-x", "-env", "-genv"}) && equals != name.npos) {
      set[name.substr(0, equals)] = name.substr(equals + 1);
    } else if (is_among(command[i], {"-env", "-genv"})) {
      set[name] = next;
    }
  }
  return set;
}

void check_against(const Variables& required, const Variables& options) {
  for (const auto& [name, value] : required) {
    const auto option = options.find(name);
    if (option != options.end() && option->second != value) {
      throw std::runtime_error(
          fmt::format("the command sets {} to '{}', and weft needs '{}': leave that option out",
                      name, option->second, value));
    }
    const std::string own = environment(name);
    if (own.empty() || own == value) continue;
    print_warning("note", fmt::format("{} was '{}', and is '{}' for this job", name, own, value));
  }
}

// Open MPI gives other hosts only its own variables. The documented mca_base_env_list would make
// version 4 refuse a command with -x, so this uses the list that its --tune files fill. Version 5
// asks PMIx. MPICH and Slurm pass everything on.
void forward_to_other_hosts(Variables& settings) {
  const auto extend = [&](const char* name, const char* initial, char separator,
                          const std::set<std::string>& items) {
    const std::string own = environment(name);
    std::vector<std::string> list = split(own.empty() ? initial : own, separator);
    for (const std::string& item : items) {
      if (std::count(list.begin(), list.end(), item) == 0) list.push_back(item);
    }
    settings[name] = fmt::to_string(fmt::join(list, std::string(1, separator)));
  };
  std::set<std::string> names{"FI_PROVIDER", "FI_PROVIDER_PATH"};
  for (const auto& variable : variables_starting_with("FI_")) names.insert(variable.first);
  const std::string delimiter = environment("OMPI_MCA_mca_base_env_list_delimiter");
  extend("OMPI_MCA_mca_base_env_list_internal", "", delimiter.empty() ? ';' : delimiter[0], names);
  extend("PMIX_MCA_pmdl_ompi_include_envars", "OMPI_*,OPAL_*", ',', {"FI_*"});
}

}  // namespace

Variables job_settings(const Variables& selection, const std::vector<std::string>& command,
                       const JobOptions& job) {
  const Variables options = set_by_options(command);
  const Messages messages = choose_messages(options);
  Variables settings = required_settings(messages, job);
  settings.emplace("FI_PROVIDER", selection.at("FI_PROVIDER"));
  check_against(settings, options);
  settings.insert(selection.begin(), selection.end());
  for (const auto& [name, value] : default_settings(messages, job)) {
    if (environment(name).empty() && !options.contains(name)) settings.emplace(name, value);
  }
  forward_to_other_hosts(settings);
  return settings;
}

}  // namespace weft::tools
