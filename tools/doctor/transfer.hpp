// Trying a device between two processes.
#pragma once

#include "../fabric/isolated.hpp"
#include "../fabric/survey.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::tools::doctor {

std::vector<Offer> one_offer_for_each_device(const Survey& survey);

// Over that device alone, and with the log that Ending::slow_paths() needs.
Ending run_over(const Offer& offer, const Survey& survey, const fabtests::Case& work,
                bool on_gpu = false);

// For a run that has failed.
std::string cure_for(const Ending& ending, const Survey& survey);

// Verifies messages and RMA, of each size that takes a path of its own.
void try_everything(fabtests::Side& side);

}  // namespace weft::tools::doctor
