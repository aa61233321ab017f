// What `weft topo` does, apart from how its command line is read.
#pragma once

#include <string>
#include <vector>
#include <weft/mgmt/checks.hpp>
#include <weft/mgmt/discovery.hpp>

namespace weft::tools::topo {

struct Options {
  mgmt::DiscoveryOptions discovery;
  std::string start;  // a LID or a directed route
  bool counters = false;
  bool no_counters = false;
  bool progress = false;
  std::string name_map;
  std::string key_file;

  std::string format;
  std::string output;
  bool json = false;
  mgmt::CheckOptions check;
  std::string known;
  std::string before;
  double interval = 5;  // seconds
  int count = 10;

  std::string first;  // files, or for `path`, ports
  std::string second;
};

std::vector<std::string> format_names();

int scan(const Options& options);
int show(const Options& options);
int check(const Options& options);
int diff(const Options& options);
int top(const Options& options);
int path(const Options& options);

}  // namespace weft::tools::topo
