#include "transfer.hpp"

#include <fmt/format.h>
#include <weft/fi_ext_weft.h>

#include <numeric>
#include <set>

#include "checks.hpp"
#include "fabtests/fixture/target.hpp"

namespace weft::tools::doctor {
namespace {

constexpr double kTransferSeconds = 20;

// Beyond what any device sends inline. Drivers have garbled such data at only some of its sizes.
constexpr size_t kEverySizeUpTo = 256;

// And one size each for the protocols that copy, and that read by RDMA.
std::vector<size_t> sizes_to_try() {
  std::vector<size_t> sizes(kEverySizeUpTo + 1);
  std::iota(sizes.begin(), sizes.end(), 0);
  sizes.insert(sizes.end(), {fabtests::medium_size, fabtests::large_size});
  return sizes;
}

void send_each_size(const fabtests::Link& link, fabtests::Form form) {
  constexpr size_t kAtOnce = 32;
  fabtests::Steps steps;
  for (const size_t size : sizes_to_try()) {
    steps.push_back({{.size = size, .id = size}, {.form = form}});
    if (steps.size() == kAtOnce) link.deliver(std::exchange(steps, {}));
  }
  link.deliver(steps);
}

void write_and_read_each_size(const fabtests::Link& link) {
  const fabtests::Target target(link.node, {fabtests::large_size});
  const fabtests::Windows whole = target.trade();
  for (const size_t size : link.client ? sizes_to_try() : std::vector<size_t>()) {
    for (const uint64_t direction : {FI_WRITE, FI_READ}) {
      link.ep.finish(link.ep.access(direction, {.size = size, .id = size},
                                    fabtests::slice(whole, 0, size),
                                    {.form = fabtests::Form::vectored}));
    }
  }
  link.node.barrier();
}

Findings transfer_over(const Offer& offer, const Survey& survey) {
  Findings findings;
  for (const auto& [type, flavor] :
       {std::pair("RDM", fabtests::flavor::tagged), std::pair("MSG", fabtests::flavor::msg)}) {
    const Ending ending = run_over(offer, survey, {.flavor = flavor, .body = try_everything});
    if (!ending.succeeded) {
      return {{Level::kProblem, "transfer",
               fmt::format("{} at {} failed on {} endpoints: {}", offer.device, offer.address, type,
                           ending.report),
               cure_for(ending, survey)}};
    }
    if (flavor.connected) continue;
    for (const std::string& path : ending.slow_paths())
      findings.push_back({Level::kNote, "slow path", path});
  }
  findings.push_back(
      {Level::kOk, "transfer",
       fmt::format("{} at {} carried messages and RMA of 0 to {} bytes intact, on RDM and MSG",
                   offer.device, offer.address, fabtests::large_size)});
  return findings;
}

}  // namespace

std::string cure_for(const Ending& ending, const Survey& survey) {
  std::vector<std::string> causes = ending.warnings();
  std::erase_if(causes, [&](const std::string& warning) {
    return std::count(survey.warnings.begin(), survey.warnings.end(), warning) != 0;
  });
  return causes.empty() ? "Look for the cause in dmesg, or leave the device out of FI_WEFT_DEVICE."
                        : fmt::format("Mend what weft logged: {}.", fmt::join(causes, "; "));
}

void try_everything(fabtests::Side& side) {
  const fabtests::Link link(side, {.caps = FI_RMA, .order = FI_ORDER_SAS | FI_ORDER_RMA_RAW});
  link.greet();
  for (const fabtests::Form form : {fabtests::Form::plain, fabtests::Form::vectored})
    send_each_size(link, form);
  write_and_read_each_size(link);
}

Ending run_over(const Offer& offer, const Survey& survey, const fabtests::Case& work, bool on_gpu) {
  Variables variables = survey.selecting_only(offer.device);
  variables["FI_LOG_LEVEL"] = "info";
  return run_isolated({.provider = FI_WEFT_PROV_NAME,
                       .source = offer.address,
                       .timeout = kTransferSeconds,
                       .on_gpu = {on_gpu, on_gpu}},
                      variables, work);
}

// soft0 is the same at every address.
std::vector<Offer> one_offer_for_each_device(const Survey& survey) {
  std::vector<Offer> offers = survey.offers;
  std::stable_partition(offers.begin(), offers.end(), [](const Offer& offer) {
    return offer.device != kSoftDevice || offer.address == "127.0.0.1";
  });
  std::set<std::string> seen;
  std::erase_if(offers, [&](const Offer& offer) { return !seen.insert(offer.device).second; });
  return offers;
}

Findings check_transfers(const Survey& survey) {
  Findings findings;
  for (const Offer& offer : one_offer_for_each_device(survey)) {
    const Findings found = transfer_over(offer, survey);
    findings.insert(findings.end(), found.begin(), found.end());
  }
  return findings;
}

}  // namespace weft::tools::doctor
