#include "wait_many.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "arguments.hpp"
#include "closable.hpp"
#include "request.hpp"

namespace weft::python {
namespace {

// Keeps the requests alive, whatever other threads do to the program's list.
struct Requests {
  Requests(py::handle iterable, const char* caller) {
    if (!py::isinstance<py::iterable>(iterable)) refuse(iterable, caller);
    objects = py::tuple(py::reinterpret_borrow<py::object>(iterable));
    for (const py::handle object : objects) {
      if (!py::isinstance<Request>(object)) refuse(object, caller);
      all.push_back(&require_contents<Request>(object));
    }
  }
  Requests(const Requests&) = delete;
  Requests& operator=(const Requests&) = delete;
  ~Requests() {
    for (Request* request : all) request->put_aside();
  }

  [[noreturn]] static void refuse(py::handle object, const char* caller) {
    throw py::type_error(std::string(caller) + ": requests must be a list of weft.Request; found " +
                         Py_TYPE(object.ptr())->tp_name);
  }

  py::tuple objects;
  std::vector<Request*> all;
};

[[noreturn]] void time_out_with(const std::string& text) {
  throw Failure(FI_ETIMEDOUT, text, Failure::Kind::kTimeout);
}

// The endpoints of some requests, on which one thread waits at once.
class Endpoints {
 public:
  explicit Endpoints(const Requests& requests) {
    for (const Request* request : requests.all) sleepers_[&request->endpoint()];
  }

  void harvest() const {
    for (const auto& entry : sleepers_) entry.first->harvest();
  }
  // It also harvests. Returns whether sleep_until() may follow.
  bool arm() {
    bool idle = true;
    for (auto& [endpoint, sleeper] : sleepers_) {
      if (!sleeper) sleeper = endpoint->make_sleeper();
      idle = endpoint->arm(sleeper) && idle;
    }
    return idle;
  }
  void sleep_until(Deadline deadline) const {
    std::vector<pollfd> descriptors;
    for (const auto& entry : sleepers_) {
      for (const int number : entry.second->descriptors())
        descriptors.push_back({number, POLLIN, 0});
    }
    const WithoutGil released;
    poll_until(descriptors, deadline);
  }

 private:
  std::map<Endpoint*, std::shared_ptr<Sleeper>> sleepers_;
};

// Returns the first request that has a result or is closed, or the end.
auto find_settled(const Requests& requests, Deadline deadline) {
  const auto first_settled = [&] { return std::ranges::find_if(requests.all, &Request::settled); };
  const auto none = requests.all.end();
  auto found = first_settled();
  if (found != none) return found;
  Endpoints endpoints(requests);
  const Deadline spin_end = std::min(deadline, Clock::now() + Flight::kSpin);
  do {
    endpoints.harvest();
    found = first_settled();
  } while (found == none && Clock::now() < spin_end);
  while (found == none) {
    const bool idle = endpoints.arm();
    found = first_settled();
    if (found != none || Clock::now() >= deadline) break;
    if (idle) endpoints.sleep_until(std::min(deadline, Clock::now() + kSignalCheck));
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  }
  return found;
}

}  // namespace

size_t wait_any(py::handle requests, py::handle timeout) {
  const Requests given(requests, "wait_any");
  const Deadline deadline = to_deadline(timeout);
  if (given.all.empty()) throw py::value_error("wait_any: there are no requests");
  const auto found = find_settled(given, deadline);
  if (found == given.all.end() || !(*found)->done(deadline))
    time_out_with("wait_any: timed out, and no request has ended");
  return found - given.all.begin();
}

// No result is taken until all are at hand, so that an exception leaves each receive its message.
py::list wait_all(py::handle requests, py::handle timeout) {
  const Requests given(requests, "wait_all");
  const Deadline deadline = to_deadline(timeout);
  for (Request* request : given.all) {
    if (!request->poll_until(deadline))
      time_out_with("wait_all: timed out, and not all requests have ended");
    if (request->failed()) request->wait(kNever);
  }
  py::list results;
  for (Request* request : given.all) results.append(request->preview());
  for (Request* request : given.all) request->take();
  return results;
}

}  // namespace weft::python
