// The classes and functions of weft._native. weft/_native.pyi has their types.

#include "arguments.hpp"
#include "blocks.hpp"
#include "closable.hpp"
#include "gpu.hpp"
#include "host_port.hpp"
#include "method.hpp"
#include "request.hpp"
#include "rma.hpp"
#include "transfers.hpp"
#include "wait_many.hpp"

namespace weft::python {
namespace {

using py::literals::operator""_a;

// An event loop's way to wait for one endpoint.
struct Watch {
  std::shared_ptr<Endpoint> endpoint;
  std::shared_ptr<Sleeper> sleeper;
};

template <class T>
py::object object_of(const Owner<T>& owner) {
  return py::cast(&owner, py::return_value_policy::reference);
}

template <class... Handles>
constexpr size_t arity(OperationPtr (* /*start*/)(Endpoint&, Handles...)) {
  return sizeof...(Handles);
}

template <auto Start>
OperationPtr start_with(Endpoint& endpoint, const Arguments& arguments) {
  return [&]<size_t... Index>(std::index_sequence<Index...>) {
    return Start(endpoint, std::get<Index>(arguments)...);
  }
  (std::make_index_sequence<arity(Start)>());
}

template <auto Start>
py::object run_transfer(py::handle self, const Arguments& arguments) {
  Endpoint& endpoint = require_contents<Owner<Endpoint>>(self).open();
  const Deadline deadline = to_deadline(std::get<arity(Start)>(arguments));
  return complete(endpoint, *start_with<Start>(endpoint, arguments), deadline);
}

template <auto Start>
py::object request_transfer(py::handle self, const Arguments& arguments) {
  const auto& owner = require_contents<Owner<Endpoint>>(self);
  auto request = std::make_unique<Request>(py::reinterpret_borrow<py::object>(self), owner.shared(),
                                           start_with<Start>(owner.open(), arguments));
  request->leave_queue();
  return py::cast(std::move(request));
}

// Defines the method `name`, which blocks, and "i" + `name`, which returns a request.
template <auto Start>
void def_transfer(py::handle type, const std::string& name, std::vector<Parameter> parameters,
                  const char* summary) {
  def_method<request_transfer<Start>>(type, "i" + name, parameters,
                                      "Start a " + name + "(), and return its Request.");
  parameters.push_back({.name = "timeout", .fallback = py::none(), .keyword_only = true});
  def_method<run_transfer<Start>>(type, name, parameters, summary);
}

void define_transfers(py::handle type) {
  const py::object none = py::none();
  const py::object zero = py::int_(0);
  const Parameter mask{.name = "mask", .fallback = none, .keyword_only = true};
  const std::vector<Parameter> match{{"peer", none}, {"tag", none}, mask};
  def_transfer<start_send>(type, "send", {{"buffer"}, {"peer"}, {"tag", zero}}, "Send a message.");
  def_transfer<start_recv>(
      type, "recv", {{"buffer"}, {"peer", none}, {"tag", none}, mask},
      "Receive a message into the buffer, and return a Received. None matches any peer or tag.");
  def_transfer<start_recv_bytes>(type, "recv_bytes", match,
                                 "Receive a message of any size, and return a Message.");
  def_transfer<start_probe>(type, "probe", match,
                            "Wait for a message, and return a Received without receiving it.");
  def_transfer<start_write>(
      type, "write",
      {{"buffer"},
       {"peer"},
       {"handle"},
       {"offset", zero},
       {.name = "notify", .fallback = none, .keyword_only = true}},
      "Copy the buffer into the peer's region. With a tag as notify, tell the peer.");
  def_transfer<start_recv_notice>(type, "recv_notice", match,
                                  "Wait for a peer's write with notify, and return a Received.");
  def_transfer<start_read>(type, "read", {{"buffer"}, {"peer"}, {"handle"}, {"offset", zero}},
                           "Fill the buffer from the peer's region.");
  const std::vector<Parameter> blocks{{"buffer"},  {"peer"}, {"handle"},
                                      {"offsets"}, {"size"}, {"buffer_offsets", none}};
  def_transfer<start_blocks_of<Operation::Kind::kWriteBlocks>>(
      type, "write_blocks", blocks,
      "Copy a block of `size` bytes to each of the offsets in the peer's region.");
  def_transfer<start_blocks_of<Operation::Kind::kReadBlocks>>(
      type, "read_blocks", blocks,
      "Copy a block of `size` bytes from each of the offsets in the peer's region.");
  def_transfer<start_fetch_add>(
      type, "fetch_add", {{"value"}, {"peer"}, {"handle"}, {"offset", zero}},
      "Atomically add to an int64 in the peer's region, and return what it held.");
  def_transfer<start_compare_swap>(
      type, "compare_swap", {{"expected"}, {"value"}, {"peer"}, {"handle"}, {"offset", zero}},
      "Atomically set an int64 in the peer's region if it is as expected, and return what it "
      "held.");
}

void define_endpoint(py::module_& module) {
  using Self = Owner<Endpoint>;
  auto type = closable_class<Self>(module, "Endpoint", "Exchanges data with any number of peers.");
  type.def_property_readonly(
      "address", [](const Self& self) { return py::bytes(self.open().address()); },
      "The bytes that other endpoints pass to add_peer().");
  type.def_property_readonly(
      "host_port", [](const Self& self) { return host_port_of(self.open().address()); },
      "The same as text.");
  type.def(
      "add_peer",
      [](const Self& self, py::handle address) {
        Endpoint& endpoint = self.open();
        return endpoint.add_peer(to_address(address, endpoint.address()));
      },
      "add_peer(address): return the number by which this endpoint knows that one.", "address"_a);
  type.def(
      "remove_peer",
      [](const Self& self, py::handle peer) {
        Endpoint& endpoint = self.open();
        endpoint.remove_peer(to_peer(peer, endpoint));
      },
      "remove_peer(peer): forget it, and fail the receives that wait for it.", "peer"_a);
  define_transfers(type);
}

py::object wait_for_request(py::handle self, const Arguments& arguments) {
  return require_contents<Request>(self).wait(to_deadline(arguments[0]));
}

py::object test_request(py::handle self, const Arguments& /*arguments*/) {
  Request& request = require_contents<Request>(self);
  return request.future.is_none() ? py::bool_(request.done()) : request.future.attr("done")(self);
}

py::object future_of(const py::object& self) {
  py::object& future = self.cast<Request&>().future;
  if (future.is_none()) future = py::module_::import("weft._future").attr("Future")();
  return future;
}

// Makes a request a future. weft._future does the work, and is imported only by its first use.
void define_future_protocol(py::class_<Request>& type) {
  for (const char* name :
       {"__await__", "add_done_callback", "remove_done_callback", "cancel", "cancelled", "result",
        "exception", "get_loop", "_make_cancelled_error"}) {
    type.def(
        name,
        [name](const py::object& self, const py::args& args, const py::kwargs& options) {
          return future_of(self).attr(name)(self, *args, **options);
        },
        "As for asyncio.Future.");
  }
  for (const char* name : {"_asyncio_future_blocking", "_cancel_message"}) {
    type.def_property_readonly(
        name, [name](const py::object& self) { return py::object(future_of(self).attr(name)); });
  }
  type.def_property_readonly("_endpoint", &Request::parent);
  type.def_property_readonly("_settled", &Request::settled);
  type.def_property_readonly("_failed", &Request::failed);
  type.def_property_readonly("_final", &Request::final);
  type.def("_poll", &Request::poll);
  type.def("_preview", &Request::preview);
}

void define_request(py::module_& module) {
  auto type = closable_class<Request>(module, "Request", "An operation that has been started.");
  def_method<wait_for_request>(type, "wait", {{"timeout", py::none()}},
                               "Return the operation's result, or raise its error.");
  def_method<test_request>(type, "done", {}, "Whether the operation has ended, well or not.");
  define_future_protocol(type);
  type.attr("__class_getitem__") =
      py::module_::import("builtins")
          .attr("classmethod")(py::module_::import("types").attr("GenericAlias"));
}

void define_watch(py::module_& module) {
  py::class_<Watch>(module, "Watch", py::is_final(), py::module_local())
      .def(py::init([](const Owner<Endpoint>& endpoint) {
        return Watch{endpoint.shared(), endpoint.open().make_sleeper()};
      }))
      .def("descriptors",
           [](const Watch& self) {
             const auto both = self.sleeper->descriptors();
             return py::make_tuple(both[0], both[1]);
           })
      .def("arm", [](const Watch& self) { return self.endpoint->arm(self.sleeper); });
}

void define_region(py::module_& module) {
  closable_class<Owner<Region>>(module, "Region", "A buffer that peers can read and write.")
      .def_property_readonly(
          "handle", [](const Owner<Region>& self) { return to_handle(self.open().remote()); },
          "The RegionHandle to give to peers.");
}

template <class T, class... Args>
std::unique_ptr<Owner<T>> make_child(const Owner<Domain>& parent, Args... args) {
  Domain& domain = parent.open();
  return std::make_unique<Owner<T>>(std::make_shared<T>(domain, args...), object_of(parent),
                                    &domain);
}

void define_domain(py::module_& module) {
  using Self = Owner<Domain>;
  auto type = closable_class<Self>(module, "Domain", "An open device.");
  type.def(
      py::init([](py::handle device, py::handle host, py::handle gpu) {
        return std::make_unique<Self>(std::make_shared<Domain>(
            to_optional_text(device, "device"), to_optional_text(host, "host"),
            gpu.is_none() ? gpu::is_driver_loaded() : bool(py::bool_(gpu.cast<py::object>()))));
      }),
      "Domain(device=None, *, host=None, gpu=None): open a device, at one of its IP addresses.",
      "device"_a = py::none(), py::kw_only(), "host"_a = py::none(), "gpu"_a = py::none());
  type.def_property_readonly(
      "device", [](const Self& self) { return py::str(self.open().info().domain_attr->name); },
      "The device's name.");
  type.def("endpoint", make_child<Endpoint>, "Open an Endpoint.");
  type.def(
      "listen",
      [](const Self& self, py::handle address) {
        return make_child<Endpoint>(self, to_listening_address(address, self.open().address()));
      },
      "listen(address): open an Endpoint at 'host:port', which adds its senders as peers.",
      "address"_a);
  type.def("register", make_child<Region, py::handle>,
           "register(buffer): open the buffer to this domain's peers, and return its Region.",
           "buffer"_a);
}

py::list list_devices() {
  py::list names;
  for (const std::string& name : device_names()) names.append(name);
  return names;
}

void define_module(py::module_& module) {
  py::options options;
  options.disable_function_signatures();  // they would call every argument a handle
  translate_failures();
  import_received();
  watch_process();
  module.attr("VERSION") = WEFT_VERSION;
  module.attr("HEARTBEAT") = std::chrono::duration<double>(Heartbeat::kInterval).count();
  module.def("devices", list_devices, "The names of the usable devices, best first.");
  define_domain(module);
  define_endpoint(module);
  define_region(module);
  define_request(module);
  define_watch(module);
  module.def("wait_any", wait_any,
             "wait_any(requests, timeout=None): return the index of the first that has ended.",
             "requests"_a, "timeout"_a = py::none());
  module.def("wait_all", wait_all,
             "wait_all(requests, timeout=None): return the list of their results.", "requests"_a,
             "timeout"_a = py::none());
}

}  // namespace
}  // namespace weft::python

PYBIND11_MODULE(_native, module) { weft::python::define_module(module); }
