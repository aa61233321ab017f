#ifndef WEFT_FI_EXT_WEFT_H
#define WEFT_FI_EXT_WEFT_H

/* For a libfabric client that wants to ask for weft, to recognize it, or to read its counters. */

#include <stddef.h>
#include <stdint.h>

/* fabric_attr->prov_name */
#define FI_WEFT_PROV_NAME "weft"

/* ep_attr->protocol of an FI_EP_RDM endpoint. The top bit marks a provider's own protocol. */
#define FI_PROTO_WEFT_RDM 0x80007765U

/* A flag of fi_trecvmsg, beside FI_PEEK: a peek that finds no message stays posted until one comes.
 */
#define FI_WEFT_PEEK_WAIT (1ULL << 60)

struct fid_ep;

struct fi_weft_traffic {
  uint64_t messages;
  uint64_t bytes;
};

/* What an endpoint has done since it was opened, and what it holds now. It only grows at its end.
 */
struct fi_weft_counters {
  struct fi_weft_traffic sent_inline;         /* on RDM: at once, in the work request itself */
  struct fi_weft_traffic sent_eager;          /* whole, in any other way */
  struct fi_weft_traffic sent_rendezvous;     /* announced, for the receiver to read */
  struct fi_weft_traffic received_eager;      /* inline or whole */
  struct fi_weft_traffic received_rendezvous; /* those that have met a receive */
  struct fi_weft_traffic writes;              /* these three as the initiator */
  struct fi_weft_traffic reads;
  struct fi_weft_traffic atomics;
  uint64_t connections; /* now, like the next three */
  uint64_t posted_receives;
  uint64_t unexpected_messages;
  uint64_t unexpected_bytes; /* of memory */
  uint64_t credit_stalls;    /* operations that were queued while a peer's credits were spent */
  uint64_t errors;           /* operations that a peer, a connection or the device has failed */
  uint64_t cache_hits;       /* of the process's registration cache */
  uint64_t cache_misses;
  uint64_t reconnections;  /* connections that have broken, and have been replaced without loss */
  uint64_t resent_packets; /* after those */
};

/* fi_open_ops(&ep->fid, FI_WEFT_OPS_STAT, 0, (void**)&ops, NULL) gives a struct fi_weft_ops_stat.
 */
#define FI_WEFT_OPS_STAT "weft_stat_v1"

struct fi_weft_ops_stat {
  size_t size;
  /* Fills `size` bytes: pass sizeof *counters. Any thread may call it, whatever the threading
   * model. Returns 0, or a negative error number. */
  int (*read)(struct fid_ep* ep, struct fi_weft_counters* counters, size_t size);
};

#endif
