/* The least that a libfabric program needs to send a tagged message over weft, here to itself.
 *
 *   cc hello.c -o hello $(pkg-config --cflags --libs weft)
 *   weft run ./hello
 */
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/fi_ext_weft.h>

#define CHECK(call) check(call, #call)

enum { kTag = 7, kTimeoutMs = 10000 };

static void check(ssize_t result, const char* call) {
  if (result >= 0) return;
  fprintf(stderr, "hello: %s: %s (see `weft doctor`)\n", call, fi_strerror((int)-result));
  exit(1);
}

static struct fi_info* find_weft(void) {
  struct fi_info* hints = fi_allocinfo();
  struct fi_info* info = NULL;
  if (hints == NULL) check(-FI_ENOMEM, "fi_allocinfo");
  hints->fabric_attr->prov_name = strdup(FI_WEFT_PROV_NAME);
  hints->ep_attr->type = FI_EP_RDM;
  hints->caps = FI_TAGGED;
  CHECK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
  fi_freeinfo(hints);
  return info;
}

/* Processes would swap their names by some other means, such as a socket or their launcher. */
static fi_addr_t own_address(struct fid_ep* ep, struct fid_av* av) {
  char name[FI_NAME_MAX];
  size_t size = sizeof name;
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  CHECK(fi_getname(&ep->fid, name, &size));
  CHECK(fi_av_insert(av, name, 1, &address, 0, NULL));
  return address;
}

static void await_completion(struct fid_cq* cq) {
  struct fi_cq_entry entry;
  struct fi_cq_err_entry failure = {0};
  ssize_t result = fi_cq_sread(cq, &entry, 1, NULL, kTimeoutMs);
  if (result == -FI_EAVAIL && fi_cq_readerr(cq, &failure, 0) == 1) result = -failure.err;
  check(result, "a transfer");
}

int main(void) {
  struct fi_info* info = find_weft();
  struct fi_av_attr av_attr = {.type = FI_AV_TABLE};
  struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_UNSPEC};
  struct fid_fabric* fabric;
  struct fid_domain* domain;
  struct fid_av* av;
  struct fid_cq* cq;
  struct fid_ep* ep;
  CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
  CHECK(fi_domain(fabric, info, &domain, NULL));
  CHECK(fi_av_open(domain, &av_attr, &av, NULL));
  CHECK(fi_cq_open(domain, &cq_attr, &cq, NULL));
  CHECK(fi_endpoint(domain, info, &ep, NULL));
  CHECK(fi_ep_bind(ep, &av->fid, 0));
  CHECK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
  CHECK(fi_enable(ep));

  const char sent[] = "Hello";
  char received[sizeof sent] = "";
  CHECK(fi_trecv(ep, received, sizeof received, NULL, FI_ADDR_UNSPEC, kTag, 0, NULL));
  CHECK(fi_tsend(ep, sent, sizeof sent, NULL, own_address(ep, av), kTag, NULL));
  await_completion(cq);
  await_completion(cq);
  printf("%s from %s on %s\n", received, info->fabric_attr->prov_name, info->domain_attr->name);

  CHECK(fi_close(&ep->fid));
  CHECK(fi_close(&cq->fid));
  CHECK(fi_close(&av->fid));
  CHECK(fi_close(&domain->fid));
  CHECK(fi_close(&fabric->fid));
  fi_freeinfo(info);
  return 0;
}
