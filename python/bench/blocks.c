/* The C side of python/bench/blocks, which compiles it. It exits at any failure. */

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMostSegments = 4, kBatch = 64 };

static struct fid_ep* endpoint;
static struct fid_cq* cq;
static fi_addr_t server;

static void check(ssize_t status) {
  if (status >= 0) return;
  fprintf(stderr, "blocks.c: %s\n", fi_strerror((int)-status));
  exit(1);
}

/* As a C program would for speed: without locks or a progress thread. */
void connect_to(const char* device, const char* host, const void* address) {
  struct fi_info *hints = fi_allocinfo(), *info;
  struct fid_fabric* fabric;
  struct fid_domain* domain;
  struct fid_av* av;
  hints->caps = FI_RMA;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->name = strdup(device);
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  hints->fabric_attr->prov_name = strdup("weft");
  check(fi_getinfo(FI_VERSION(1, 17), host, NULL, FI_SOURCE, hints, &info));
  check(fi_fabric(info->fabric_attr, &fabric, NULL));
  check(fi_domain(fabric, info, &domain, NULL));
  check(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &av, NULL));
  check(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &cq, NULL));
  check(fi_endpoint(domain, info, &endpoint, NULL));
  check(fi_ep_bind(endpoint, &av->fid, 0));
  check(fi_ep_bind(endpoint, &cq->fid, FI_TRANSMIT | FI_RECV));
  check(fi_enable(endpoint));
  check(fi_av_insert(av, address, 1, &server, 0, NULL));
}

/* `count` is a multiple of `segments`, the number of blocks in each read. */
void read_blocks(char* buffer, uint64_t base, uint64_t key, const uint64_t* offsets, size_t count,
                 size_t size, size_t segments) {
  for (size_t first = 0; first < count; first += segments) {
    struct iovec local = {buffer + first * size, segments * size};
    struct fi_rma_iov remote[kMostSegments];
    for (size_t i = 0; i < segments; ++i)
      remote[i] = (struct fi_rma_iov){base + offsets[first + i], size, key};
    const struct fi_msg_rma message = {&local, NULL, 1, server, remote, segments, NULL, 0};
    check(fi_readmsg(endpoint, &message, FI_COMPLETION | (first + segments < count ? FI_MORE : 0)));
  }
  for (size_t left = count / segments; left != 0;) {
    struct fi_cq_entry entries[kBatch];
    const ssize_t taken = fi_cq_read(cq, entries, kBatch);
    if (taken == -FI_EAGAIN) continue;
    check(taken);
    left -= (size_t)taken;
  }
}
