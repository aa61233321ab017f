#pragma once

#include <sstream>
#include <weft/mgmt/discovery.hpp>
#include <weft/mgmt/files.hpp>
#include <weft/mgmt/queries.hpp>

#include "tests/mgmt/fake_subnet.hpp"
#include "tests/support/catch.hpp"

namespace weft::mgmt::test {

using namespace std::chrono_literals;

// What `work` throws. The test fails if it throws nothing.
template <class Thrown = MadError>
Thrown failure_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Thrown& error) {
    return error;
  }
  throw std::logic_error("nothing was thrown");
}

// Not a predicate, so that a failure shows both texts.
inline void check_mentions(const std::string& text, const std::string& part) {
  INFO(text << "\nshould contain\n" << part);
  CHECK(text.find(part) != text.npos);
}

inline std::string sample(const std::string& name) { return read_file(WEFT_SAMPLES "/" + name); }

inline std::string written(void (*write)(std::ostream&, const Topology&),
                           const Topology& topology) {
  std::ostringstream out;
  write(out, topology);
  return out.str();
}

inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  REQUIRE(text.find(from) != text.npos);
  for (size_t at = 0; (at = text.find(from, at)) != text.npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

// And without the quotes.
inline std::string without_guids(std::string text) {
  for (size_t at = 0; (at = text.find(" (0x", at)) != text.npos;) text.erase(at, 21);
  std::erase(text, '"');
  return text;
}

inline std::string listing(const std::vector<Finding>& findings) {
  std::string text;
  for (const Finding& finding : findings) {
    text.append(name_of(finding.kind)).append(": ").append(finding.message).append("\n");
  }
  return without_guids(text);
}

// Three leaves of two hosts under two spines, behind a scripted transport.
struct SmallSubnet {
  SmallSubnet() {
    fail_where([](const Sent&) { return false; });
  }

  void fail_where(const std::function<bool(const Sent&)>& is_lost) {
    transport.respond = [this, is_lost](const Sent& sent) {
      return is_lost(sent) ? Deliveries() : subnet.answer(sent);
    };
  }

  bool reaches(const Sent& sent, std::string_view description) const {
    return subnet.target(sent).node == subnet.id(description);
  }

  FakeSubnet subnet{3, 2, 2};
  ScriptedTransport transport;
};

}  // namespace weft::mgmt::test
