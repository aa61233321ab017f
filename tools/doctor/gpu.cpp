#include <fmt/format.h>
#include <weft/fi_ext_weft.h>

#include <weft/cuda_driver.hpp>

#include "../fabric/isolated.hpp"
#include "checks.hpp"
#include "transfer.hpp"

namespace weft::tools::doctor {
namespace {

constexpr const char* kCuda = "CUDA";
constexpr const char* kRocr = "ROCr";

// Reports the runtime's name, or nothing if the host has none.
void find_runtime() {
  if (cuda::Driver driver; driver.load()) {
    const cuda::Result result = driver.cuInit(0);
    if (result != cuda::kSuccess)
      fabtests::fail(fmt::format("cuInit gives {}", driver.describe(result)));
    return fabtests::report(kCuda);
  }
  fabtests::report(dlopen("libhsa-runtime64.so.1", RTLD_NOW) != nullptr ? kRocr : "");
}

// With ROCr it only opens an endpoint, which shows what the device can do.
Findings check_device(const Offer& offer, const Survey& survey, bool has_cuda) {
  const auto open = [](fabtests::Side& side) { fabtests::Link(side, {.caps = FI_HMEM}).greet(); };
  const Ending ending = run_over(
      offer, survey,
      {.flavor = fabtests::flavor::tagged, .body = has_cuda ? try_everything : +open}, has_cuda);
  if (!ending.succeeded) {
    return {{Level::kWarning, "gpu",
             fmt::format("{} cannot carry device memory: {}", offer.device, ending.report),
             cure_for(ending, survey)}};
  }
  Findings findings;
  for (const std::string& path : ending.slow_paths()) {
    if (path.find("device memory") != std::string::npos)
      findings.push_back({Level::kNote, "gpu", path});
  }
  const char* manner = findings.empty() ? "directly" : "through the host's memory";
  findings.push_back(
      {Level::kOk, "gpu",
       has_cuda ? fmt::format("{} carried the first GPU's memory intact, {}", offer.device, manner)
                : fmt::format("{} offers FI_HMEM for ROCr, which was not tried", offer.device)});
  return findings;
}

}  // namespace

Findings check_gpu(const Survey& survey) {
  const Ending runtime = run_isolated({}, find_runtime);
  if (!runtime.succeeded)
    return {{Level::kNote, "gpu", "libcuda.so.1 has no GPU to use: " + runtime.report}};
  if (runtime.report.empty())
    return {
        {Level::kOk, "gpu",
         "neither libcuda.so.1 nor libhsa-runtime64.so.1 loads, and host memory needs neither"}};
  Findings findings;
  for (const Offer& offer : one_offer_for_each_device(survey)) {
    const Findings found = check_device(offer, survey, runtime.report == kCuda);
    findings.insert(findings.end(), found.begin(), found.end());
  }
  return findings;
}

}  // namespace weft::tools::doctor
