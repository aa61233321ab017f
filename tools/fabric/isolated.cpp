#include "isolated.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weft/fi_ext_weft.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iterator>
#include <system_error>

namespace weft::tools {

namespace {

// libfabric's lines are "libfabric:PID:TIME::PROVIDER:SUBSYSTEM:FUNCTION():LINE<LEVEL> TEXT".
std::vector<std::string> logged_after(std::string_view mark, const std::string& output) {
  std::vector<std::string> texts;
  for (const std::string& line : split(output, '\n')) {
    const size_t start = line.find(mark);
    if (start == line.npos || line.find(":" FI_WEFT_PROV_NAME ":") > start) continue;
    const std::string text = line.substr(start + mark.size());
    if (std::find(texts.begin(), texts.end(), text) == texts.end()) texts.push_back(text);
  }
  return texts;
}

}  // namespace

std::vector<std::string> Ending::warnings() const { return logged_after("<warn> ", output); }

std::vector<std::string> Ending::slow_paths() const {
  return logged_after("<info> slow path: ", output);
}

std::vector<std::string> Ending::ports() const { return logged_after("<info> port: ", output); }

Ending run_isolated(const fabtests::Options& options, const Variables& variables,
                    const fabtests::Case& work) {
  const fabtests::Descriptor output(memfd_create("output", MFD_CLOEXEC));
  if (output.get() < 0 || fcntl(output.get(), F_SETFL, O_APPEND) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot keep a process's output");
  }
  fabtests::Case captured = work;
  captured.body = [&](fabtests::Side& side) {
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(output.get(), stream);
    set_variables({{"FI_LOG_LEVEL", "warn"}, {"FI_LOG_PROV", FI_WEFT_PROV_NAME}});
    unsetenv("FI_LOG_SUBSYS");
    set_variables(variables);
    work.body(side);
  };
  const fabtests::Verdict verdict = fabtests::Runner(options, work.name).run(captured);
  std::ifstream written("/proc/self/fd/" + std::to_string(output.get()));
  return {verdict.outcome == fabtests::Outcome::passed, verdict.reason,
          std::string(std::istreambuf_iterator<char>(written), {})};
}

Ending run_isolated(const Variables& variables, const std::function<void()>& work) {
  return run_isolated({}, variables,
                      {.body = [&](fabtests::Side&) { work(); }, .traits = fabtests::solo});
}

}  // namespace weft::tools
