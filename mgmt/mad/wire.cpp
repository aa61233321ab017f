#include "mgmt/mad/wire.hpp"

#include <algorithm>

#include "mgmt/format.hpp"
#include "mgmt/mad/fields.hpp"

namespace weft::mgmt {
namespace {

constexpr size_t kCommonHeaderSize = 24;
constexpr size_t kRmppHeaderEnd = 36;
constexpr uint16_t kPermissiveLid = 0xffff;

size_t data_offset(MadClass mad_class) {
  return mad_class == MadClass::kSubnetAdministration ? IB_SA_DATA_OFFS : IB_SMP_DATA_OFFS;
}

[[noreturn]] void malformed(std::string_view message) {
  throw MadError(MadError::Kind::kMalformed, message);
}

void require_size(Bytes mad, size_t size) {
  if (mad.size() >= size) return;
  malformed(fmt::format("the reply is cut short: {} bytes of {}", mad.size(), size));
}

// In a directed-route packet, the top bit is the direction.
uint16_t status_of(Bytes mad) {
  const bool directed = field(mad, IB_MAD_MGMTCLASS_F) == IB_SMI_DIRECT_CLASS;
  return field<uint16_t>(mad, directed ? IB_DRSMP_STATUS_F : IB_MAD_STATUS_F);
}

std::string_view meaning_of(uint16_t status, MadClass mad_class) {
  static constexpr std::string_view kAdministration[] = {
      "no resources", "invalid request",    "no records",    "too many records",
      "invalid GID",  "too few components", "request denied"};
  if ((status & IB_MAD_STS_BUSY) != 0) return "busy";
  switch (status & 0x1c) {
    case IB_MAD_STS_BAD_BASE_VER_OR_CLASS: return "unsupported version";
    case IB_MAD_STS_METHOD_NOT_SUPPORTED: return "unsupported method";
    case IB_MAD_STS_METHOD_ATTR_NOT_SUPPORTED: return "unsupported attribute";
    case IB_MAD_STS_INV_ATTR_VALUE: return "invalid value";
    default: break;
  }
  const size_t code = (status >> 8) - size_t{1};
  const bool known =
      mad_class == MadClass::kSubnetAdministration && code < std::size(kAdministration);
  return known ? kAdministration[code] : "unknown";
}

// The first packet may state the payload of all packets, each of which repeats the class's header.
size_t stated_data_size(Bytes mad) {
  constexpr size_t kPerPacket = kMadSize - kRmppHeaderEnd;
  const size_t payload = field(mad, IB_SA_RMPP_LEN_F);
  const size_t headers =
      (payload + kPerPacket - 1) / kPerPacket * (IB_SA_DATA_OFFS - kRmppHeaderEnd);
  if (payload < headers) malformed("the reply's stated length is impossible");
  return payload - headers;
}

Reply decode_table(Bytes mad) {
  require_size(mad, IB_SA_DATA_OFFS);
  const uint32_t flags = field(mad, IB_SA_RMPP_FLAGS_F);
  if ((flags & IB_RMPP_FLAG_ACTIVE) == 0) malformed("the table has no multi-packet header");
  if (field(mad, IB_SA_RMPP_TYPE_F) > IB_RMPP_TYPE_DATA || field(mad, IB_SA_RMPP_STATUS_F) != 0) {
    malformed(fmt::format("the sender gave up its multi-packet reply (RMPP status {})",
                          field(mad, IB_SA_RMPP_STATUS_F)));
  }
  Bytes data = mad.subspan(IB_SA_DATA_OFFS);
  const bool is_last = (flags & IB_RMPP_FLAG_LAST) != 0;
  if (field(mad, IB_SA_RMPP_LEN_F) != 0) {
    const size_t size = stated_data_size(mad);
    require_size(mad, IB_SA_DATA_OFFS + size);
    if (is_last) data = data.first(size);  // a lone packet may come with its padding
  } else if ((flags & IB_RMPP_FLAG_FIRST) != 0 && !is_last && mad.size() <= kMadSize) {
    malformed("the reply is cut short: only its first packet came");
  }
  const size_t record_size = size_t{8} * field(mad, IB_SA_ATTROFFS_F);
  if (!data.empty() && (record_size == 0 || data.size() % record_size != 0)) {
    malformed(fmt::format("the reply is cut short: {} bytes are not whole records of {}",
                          data.size(), record_size));
  }
  return {{data.begin(), data.end()}, record_size};
}

void encode_route(uint8_t* mad, const Route& route) {
  std::array<uint8_t, IB_SUBNET_PATH_HOPS_MAX> path{};  // its first entry is unused
  std::copy(route.hops().begin(), route.hops().end(), path.begin() + 1);
  mad_set_field(mad, 0, IB_DRSMP_HOPCNT_F, static_cast<uint32_t>(route.hops().size()));
  mad_set_field(mad, 0, IB_DRSMP_DRSLID_F, kPermissiveLid);
  mad_set_field(mad, 0, IB_DRSMP_DRDLID_F, kPermissiveLid);
  mad_set_array(mad, 0, IB_DRSMP_PATH_F, path.data());
}

}  // namespace

uint32_t first_transaction(Transport& transport) {
  return static_cast<uint32_t>(transport.now().time_since_epoch().count());
}

Milliseconds time_until(Transport& transport, TimePoint deadline) {
  return std::chrono::ceil<Milliseconds>(deadline - transport.now());
}

void require_valid(Patience patience) {
  if (patience.timeout < Milliseconds(1) || patience.timeout > std::chrono::hours(1)) {
    throw Error("a timeout must be between a millisecond and an hour");
  }
}

Destination destination_of(const Request& request) {
  if (request.mad_class == MadClass::kSubnetByRoute) return {.lid = kPermissiveLid};
  if (request.lid == 0 || request.lid >= IB_MIN_MCAST_LID) {
    throw Error(fmt::format("{} is not a unicast LID", request.lid));
  }
  if (request.mad_class == MadClass::kSubnetByLid) return {.lid = request.lid};
  return {.lid = request.lid, .queue_pair = 1, .queue_key = IB_DEFAULT_QP1_QKEY};
}

void send_request(Channel& channel, const Request& request, const Destination& to,
                  uint32_t transaction, uint64_t management_key, Milliseconds timeout) {
  const size_t offset = data_offset(request.mad_class);
  const size_t room = is_subnet_management(request.mad_class) ? kAttributeSize : kMadSize - offset;
  if (request.data.size() > room) throw Error(fmt::format("a request holds {} bytes", room));

  std::array<uint8_t, kMadSize> packet{};
  uint8_t* const mad = packet.data();
  mad_set_field(mad, 0, IB_MAD_BASEVER_F, 1);
  mad_set_field(mad, 0, IB_MAD_MGMTCLASS_F, static_cast<uint32_t>(request.mad_class));
  mad_set_field(mad, 0, IB_MAD_CLASSVER_F, class_version(request.mad_class));
  mad_set_field(mad, 0, IB_MAD_METHOD_F, static_cast<uint32_t>(request.method));
  mad_set_field64(mad, 0, IB_MAD_TRID_F, transaction);
  mad_set_field(mad, 0, IB_MAD_ATTRID_F, request.attribute);
  mad_set_field(mad, 0, IB_MAD_ATTRMOD_F, request.modifier);
  if (is_subnet_management(request.mad_class)) {
    mad_set_field64(mad, 0, IB_MAD_MKEY_F, management_key);
  }
  if (request.mad_class == MadClass::kSubnetByRoute) encode_route(mad, request.route);
  if (request.mad_class == MadClass::kSubnetAdministration) {
    mad_set_field64(mad, 0, IB_SA_COMPMASK_F, request.component_mask);
  }
  std::copy(request.data.begin(), request.data.end(), mad + offset);
  channel.send(request.mad_class, to, packet, timeout);
}

std::optional<uint32_t> transaction_of(const Received& received, MadClass mad_class) {
  const Bytes mad = received.mad;
  if (mad.size() < kCommonHeaderSize) return std::nullopt;
  if (field<MadClass>(mad, IB_MAD_MGMTCLASS_F) != mad_class) return std::nullopt;
  if (received.error == 0 && field(mad, IB_MAD_RESPONSE_F) == 0) return std::nullopt;
  return static_cast<uint32_t>(field<uint64_t>(mad, IB_MAD_TRID_F));
}

bool is_busy(Bytes mad) { return status_of(mad) == IB_MAD_STS_BUSY; }

std::optional<Destination> redirect_of(const Request& request, Bytes mad) {
  if (is_subnet_management(request.mad_class)) return std::nullopt;
  if (status_of(mad) != IB_MAD_STS_REDIRECT) return std::nullopt;
  require_size(mad, data_offset(request.mad_class) + kAttributeSize);
  const Bytes info = mad.subspan(data_offset(request.mad_class));
  const Destination to{field<uint16_t>(info, IB_CPI_REDIRECT_LID_F),
                       field(info, IB_CPI_REDIRECT_QP_F), field(info, IB_CPI_REDIRECT_QKEY_F),
                       field<uint8_t>(info, IB_CPI_REDIRECT_SL_F)};
  if (to.lid == 0) {
    throw MadError(MadError::Kind::kRedirect, "redirected by GID, and only a LID can be followed");
  }
  if (to.lid >= IB_MIN_MCAST_LID || to.queue_pair == 0) {
    throw MadError(MadError::Kind::kRedirect,
                   fmt::format("redirected to LID {}, queue pair {}, where no service can be",
                               to.lid, to.queue_pair));
  }
  return to;
}

Reply decode_reply(const Request& request, Bytes mad) {
  if (const uint16_t status = status_of(mad); status != 0) {
    throw MadError(MadError::Kind::kStatus,
                   fmt::format("refused with status {:#06x} ({})", status,
                               meaning_of(status, request.mad_class)),
                   status);
  }
  if (field<Method>(mad, IB_MAD_METHOD_F) != request.method ||
      field(mad, IB_MAD_ATTRID_F) != request.attribute ||
      (is_subnet_management(request.mad_class) &&
       field(mad, IB_MAD_ATTRMOD_F) != request.modifier)) {
    malformed("the reply is to another question");
  }
  if (request.method == Method::kGetTable) return decode_table(mad);
  require_size(mad, data_offset(request.mad_class) + kAttributeSize);
  Bytes data = mad.subspan(data_offset(request.mad_class));
  if (is_subnet_management(request.mad_class)) data = data.first(kAttributeSize);
  return {{data.begin(), data.end()}};
}

MadError timeout_error(Patience patience) {
  return {MadError::Kind::kTimeout,
          fmt::format("no reply to {} of {} ms", counted(size_t{1} + patience.retries, "attempt"),
                      patience.timeout.count())};
}

}  // namespace weft::mgmt
