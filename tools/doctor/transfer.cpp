#include <fmt/format.h>
#include <weft/fi_ext_weft.h>

#include <set>

#include "../fabric/isolated.hpp"
#include "checks.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::tools::doctor {
namespace {

constexpr double kTransferSeconds = 20;

// One size for each protocol: inline, copied, and read by RDMA.
void send_each_kind(fabtests::Side& side) {
  const fabtests::Link link(side);
  link.greet();
  link.deliver({{{.size = fabtests::small_size, .id = 1}},
                {{.size = fabtests::medium_size, .id = 2}},
                {{.size = fabtests::large_size, .id = 3}}});
}

Finding transfer_over(const Offer& offer, const Survey& survey) {
  const Ending ending = run_isolated(
      {.provider = FI_WEFT_PROV_NAME, .source = offer.address, .timeout = kTransferSeconds},
      survey.selecting_only(offer.device),
      {.flavor = fabtests::flavor::tagged, .body = send_each_kind});
  if (ending.succeeded) {
    return {Level::kOk, "transfer",
            fmt::format("{} at {} carried messages of {} to {} bytes intact", offer.device,
                        offer.address, fabtests::small_size, fabtests::large_size)};
  }
  std::vector<std::string> causes = ending.warnings();
  std::erase_if(causes, [&](const std::string& warning) {
    return std::count(survey.warnings.begin(), survey.warnings.end(), warning) != 0;
  });
  return {Level::kProblem, "transfer",
          fmt::format("{} at {} failed: {}", offer.device, offer.address, ending.report),
          causes.empty() ? "Look for the cause in dmesg, or leave the device out of FI_WEFT_DEVICE."
                         : fmt::format("Mend what weft logged: {}.", fmt::join(causes, "; "))};
}

}  // namespace

// soft0 is the same at every address.
Findings check_transfers(const Survey& survey) {
  std::vector<Offer> offers = survey.offers;
  std::stable_partition(offers.begin(), offers.end(), [](const Offer& offer) {
    return offer.device != kSoftDevice || offer.address == "127.0.0.1";
  });
  Findings findings;
  std::set<std::string> tried;
  for (const Offer& offer : offers) {
    if (tried.insert(offer.device).second) findings.push_back(transfer_over(offer, survey));
  }
  return findings;
}

}  // namespace weft::tools::doctor
