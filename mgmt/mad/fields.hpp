#pragma once

#include <infiniband/mad.h>

#include <weft/mgmt/transport.hpp>

namespace weft::mgmt {

// libibmad's accessors check no bounds: the caller has checked that `bytes` reaches the field.
template <class T = uint32_t>
T field(Bytes bytes, MAD_FIELDS name) {
  auto* const data = const_cast<uint8_t*>(bytes.data());
  if constexpr (sizeof(T) == sizeof(uint64_t)) {
    return mad_get_field64(data, 0, name);
  } else {
    return static_cast<T>(mad_get_field(data, 0, name));
  }
}

}  // namespace weft::mgmt
