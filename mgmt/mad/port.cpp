#include <algorithm>
#include <weft/mgmt/mad.hpp>

#include "mgmt/format.hpp"
#include "mgmt/mad/wire.hpp"

namespace weft::mgmt {

Route Route::parse(std::string_view text) {
  const auto refuse = [&] {
    return Error(Text(text).quoted() + " is not a directed route such as 0,1,17");
  };
  if (text != "0" && !text.starts_with("0,")) throw refuse();
  Route route;
  for (std::string_view rest = text.substr(1); !rest.empty();) {
    const size_t end = std::min(rest.find(',', 1), rest.size());
    const auto port = parse_number(rest.substr(1, end - 1));
    if (!port || *port == 0 || *port > 254) throw refuse();
    route = route.then(static_cast<uint8_t>(*port));
    rest.remove_prefix(end);
  }
  return route;
}

std::string Route::str() const {
  std::string text = "0";
  for (const uint8_t port : hops()) text += fmt::format(",{}", port);
  return text;
}

Route Route::then(uint8_t port) const {
  if (size_ == kMaxHops) throw Error(fmt::format("a directed route has at most {} hops", kMaxHops));
  Route longer = *this;
  longer.ports_[longer.size_++] = port;
  return longer;
}

Route Route::without_last() const noexcept {
  Route shorter = *this;
  if (size_ > 0) --shorter.size_;
  return shorter;
}

MadPort::MadPort(Transport& transport, const PortName& name, const std::vector<MadClass>& classes,
                 Patience patience)
    : transport_(transport),
      classes_(classes),
      patience_(patience),
      transaction_(first_transaction(transport)) {
  require_valid(patience);
  const bool subnet = std::any_of(classes.begin(), classes.end(), is_subnet_management);
  const bool general = !std::all_of(classes.begin(), classes.end(), is_subnet_management);
  const PortPair pair = transport.resolve(name, subnet);
  if (subnet) subnet_management_ = transport.open(pair.subnet_management);
  if (subnet && pair.general_services == pair.subnet_management) {
    general_services_ = subnet_management_;
  } else if (general) {
    general_services_ = transport.open(pair.general_services);
  }
  for (const MadClass mad_class : classes) channel_for(mad_class).add_agent(mad_class);
}

Reply MadPort::call(const Request& request, std::optional<Patience> patience) {
  if (patience) require_valid(*patience);
  Destination to = destination_of(request);
  for (unsigned redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    exchange(request, to, patience.value_or(patience_));
    const std::optional<Destination> elsewhere = redirect_of(request, received_.mad);
    if (!elsewhere) return decode_reply(request, received_.mad);
    to = *elsewhere;
  }
  throw MadError(MadError::Kind::kRedirect,
                 fmt::format("redirected more than {} times", kMaxRedirects));
}

Channel& MadPort::channel_for(MadClass mad_class) const {
  if (std::find(classes_.begin(), classes_.end(), mad_class) == classes_.end()) {
    throw Error(fmt::format("the port was not opened for management class {:#04x}",
                            static_cast<int>(mad_class)));
  }
  return is_subnet_management(mad_class) ? *subnet_management_ : *general_services_;
}

// Leaves a reply in received_.
void MadPort::exchange(const Request& request, const Destination& to, Patience patience) {
  for (unsigned retries = 0;; ++retries) {
    const bool answered = attempt(request, to, patience.timeout);
    const bool last = retries == patience.retries;
    if (answered && (last || !is_busy(received_.mad))) return;
    if (last) throw timeout_error(patience);
  }
}

// Each attempt has its own id: the kernel refuses one that it still waits for.
bool MadPort::attempt(const Request& request, const Destination& to, Milliseconds timeout) {
  Channel& channel = channel_for(request.mad_class);
  send_request(channel, request, to, ++transaction_, transport_.management_key, timeout);
  const TimePoint deadline = transport_.now() + timeout;
  for (Milliseconds left = timeout; left.count() > 0; left = time_until(transport_, deadline)) {
    if (!channel.receive(received_, left)) continue;
    if (transaction_of(received_, request.mad_class) == transaction_) return received_.error == 0;
  }
  return false;
}

}  // namespace weft::mgmt
