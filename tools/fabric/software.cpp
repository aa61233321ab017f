// Judging a survey: libfabric, the plug-in, and the FI_WEFT_* variables.
#include <fmt/format.h>
#include <rdma/fabric.h>

#include <numeric>
#include <utility>

#include "survey.hpp"

namespace weft::tools {
namespace {

constexpr const char* kSeeSettings = "`man fi_weft` describes the settings.";

Finding judge_library(const Survey& survey) {
  if (!survey.failure.empty()) {
    return {Level::kProblem, "libfabric", "starting libfabric failed: " + survey.failure,
            "Run `FI_LOG_LEVEL=info fi_info` to see which provider it was loading."};
  }
  if (!survey.library_error.empty()) {
    return {Level::kProblem, "libfabric", "libfabric does not load: " + survey.library_error,
            "Install libfabric (Debian: libfabric1), or put its folder in LD_LIBRARY_PATH."};
  }
  const uint32_t version = survey.library_version;
  const std::string found =
      fmt::format("version {}.{}, {}", FI_MAJOR(version), FI_MINOR(version), survey.library);
  if (version >= FI_VERSION(1, 17)) return {Level::kOk, "libfabric", found};
  return {Level::kProblem, "libfabric", "libfabric is too old: " + found,
          "Put version 1.17 or later first in LD_LIBRARY_PATH."};
}

Finding judge_plugin(const Survey& survey) {
  const Plugin& plugin = survey.plugin;
  const auto problem = [](const std::string& message, const char* cure) {
    return Finding{Level::kProblem, "plug-in", message, cure};
  };
  if (plugin.file.empty()) {
    return problem(
        fmt::format("libweft-fi.so is in none of {}", fmt::join(plugin.folders_searched, ", ")),
        "Install weft again, or name the plug-in's folder in FI_PROVIDER_PATH.");
  }
  if (plugin.file.find(':') != std::string::npos) {
    return problem("libfabric cannot be given a path with a colon: " + plugin.file,
                   "Move weft to a folder without one.");
  }
  if (!survey.plugin_error.empty()) {
    return problem("the plug-in does not load: " + survey.plugin_error,
                   survey.plugin_error.find("CXX") != std::string::npos
                       ? "This host's C++ runtime is too old: build with -Dstatic_libstdcxx=true."
                       : "Install what is missing, or build weft again on this host.");
  }
  if (survey.settings.empty()) {
    return problem("libfabric did not register " + plugin.file,
                   "Use a libfabric that was built to load plug-ins, and install weft again.");
  }
  return {Level::kOk, "plug-in",
          plugin.file + (plugin.found_by_libfabric ? "" : ", which `weft run` shows to libfabric")};
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < to.size(); ++i) {
      const size_t replaced = diagonal + (std::toupper(uint8_t(letter)) == to[i] ? 0 : 1);
      diagonal = std::exchange(row[i + 1], std::min({replaced, row[i] + 1, row[i + 1] + 1}));
    }
  }
  return row.back();
}

std::string advice_on_unknown(const std::string& name, const std::vector<std::string>& known) {
  constexpr size_t kMostEdits = 3;
  const auto closer = [&](const std::string& a, const std::string& b) {
    return edit_distance(name, a) < edit_distance(name, b);
  };
  const std::string& nearest = *std::min_element(known.begin(), known.end(), closer);
  if (edit_distance(name, nearest) > kMostEdits) return kSeeSettings;
  return fmt::format("Did you mean {}?", nearest);
}

void judge_settings(const Survey& survey, Findings& findings) {
  const size_t before = findings.size();
  std::vector<std::string> set;
  for (const auto& [name, value] : variables_starting_with("FI_WEFT_")) {
    set.push_back(fmt::format("{}={}", name, value));
    if (std::count(survey.settings.begin(), survey.settings.end(), name) != 0) continue;
    findings.push_back({Level::kWarning, "settings", name + " is not a setting, and is ignored",
                        advice_on_unknown(name, survey.settings)});
  }
  for (const std::string& warning : survey.warnings) {
    findings.push_back({Level::kWarning, "settings", warning,
                        fmt::format("Correct the variable, or unset it. {}", kSeeSettings)});
  }
  if (findings.size() != before) return;
  findings.push_back(
      {Level::kOk, "settings", set.empty() ? "the defaults" : fmt::to_string(fmt::join(set, " "))});
}

void note_other_providers(Findings& findings) {
  std::vector<std::string> names;
  for (const char* prefix : {"FI_VERBS_", "FI_OFI_RXM_", "FI_MR_CACHE_"}) {
    for (const auto& variable : variables_starting_with(prefix)) names.push_back(variable.first);
  }
  if (names.empty()) return;
  findings.push_back({Level::kNote, "settings",
                      fmt::format("weft does not read {}", fmt::join(names, ", ")), kSeeSettings});
}

}  // namespace

Findings check_software(const Survey& survey) {
  Findings findings{judge_library(survey)};
  if (!has_problem(findings)) findings.push_back(judge_plugin(survey));
  if (has_problem(findings)) return findings;
  judge_settings(survey, findings);
  note_other_providers(findings);
  return findings;
}

}  // namespace weft::tools
