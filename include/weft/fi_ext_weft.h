#ifndef WEFT_FI_EXT_WEFT_H
#define WEFT_FI_EXT_WEFT_H

/* For a libfabric client that wants to ask for weft, or to recognize it. */

/* fabric_attr->prov_name */
#define FI_WEFT_PROV_NAME "weft"

/* ep_attr->protocol of an FI_EP_RDM endpoint. The top bit marks a provider's own protocol. */
#define FI_PROTO_WEFT_RDM 0x80007765U

#endif
