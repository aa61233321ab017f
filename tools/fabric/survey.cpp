#include "survey.hpp"

#include <dlfcn.h>
#include <rdma/fabric.h>
#include <weft/fi_ext_weft.h>

#include <nlohmann/json.hpp>
#include <span>

#include "fabtests/fixture/info.hpp"
#include "isolated.hpp"

namespace weft::tools {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Offer, device, address, mtu)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Survey, library, library_version, library_error, plugin_error,
                                   settings, offers)

namespace {

// libfabric keeps the loader's error to itself, unless it is a debug build.
std::string error_of_loading(const std::string& file) {
  void* plugin = dlopen(file.c_str(), RTLD_NOW);
  return plugin == nullptr || dlsym(plugin, "fi_prov_ini") == nullptr ? dlerror() : "";
}

std::vector<std::string> setting_names() {
  fi_param* parameters = nullptr;
  int count = 0;
  fabtests::check_ok(fi_getparams(&parameters, &count), "fi_getparams");
  std::vector<std::string> names;
  for (const fi_param& parameter : std::span(parameters, count)) {
    if (std::string_view(parameter.name).starts_with("FI_WEFT_"))
      names.emplace_back(parameter.name);
  }
  fi_freeparams(parameters);
  return names;
}

std::vector<Offer> rdm_offers() {
  const fabtests::Options options{.provider = FI_WEFT_PROV_NAME};
  const fabtests::Side side{options, fabtests::flavor::tagged};
  std::vector<Offer> offers;
  for (const fabtests::Info& info : fabtests::offers(side, *fabtests::make_hints(side))) {
    fabtests::check(info->nic != nullptr, "an offer describes its device");
    const fi_link_attr& link = *info->nic->link_attr;
    offers.push_back({info->domain_attr->name, link.address, link.mtu});
  }
  return offers;
}

Survey look_around(const std::string& library, const std::string& plugin_file) {
  Survey survey;
  try {
    survey.library = load_libfabric(library);
  } catch (const std::runtime_error& error) {
    survey.library_error = error.what();
    return survey;
  }
  survey.library_version = fi_version();
  if (plugin_file.empty()) return survey;
  survey.plugin_error = error_of_loading(plugin_file);
  if (!survey.plugin_error.empty()) return survey;
  survey.settings = setting_names();
  survey.offers = rdm_offers();
  return survey;
}

}  // namespace

Survey take_survey(const std::string& library) {
  const Plugin plugin = find_plugin();
  const Ending ending = run_isolated(plugin.selection, [&] {
    const nlohmann::json seen = look_around(library, plugin.file);
    fabtests::report(seen.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  });
  Survey survey;
  if (ending.succeeded && !ending.report.empty()) {
    nlohmann::json::parse(ending.report).get_to(survey);
  } else {
    survey.failure = ending.report.empty() ? "it ended the process" : ending.report;
  }
  survey.plugin = plugin;
  survey.warnings = ending.warnings();
  return survey;
}

}  // namespace weft::tools
