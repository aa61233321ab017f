#pragma once

#include <rdma/fabric.h>

namespace weft::verbs {

// The table of a fabric. Through it and through a domain's, an application opens every other
// object, so this is the one place that knows them all.
extern fi_ops_fabric fabric_ops;

}  // namespace weft::verbs
