// Derived datatypes, which reach the transport in buffers that MPI allocates and frees at once.

#include <cstddef>

#include "tests/mpi/harness.hpp"
#include "tests/mpi/layout.hpp"
#include "tests/mpi/payload.hpp"

namespace weft::mpi_test {
namespace {

void exchange(const Group& group, const Layout& sent, const Layout& received) {
  const Message incoming{group.left(), kTag, received.size()};
  const std::vector<uint8_t> source = sent.image({group.rank, kTag, sent.size()});
  std::vector<uint8_t> target = received.blank();
  MPI_Status status;
  MPI_Sendrecv(source.data(), 1, sent.type(), group.right(), kTag, target.data(), 1,
               received.type(), group.left(), kTag, group.comm, &status);
  verify_status(incoming, status);
  if (target != received.image(incoming)) fail("%zu bytes were unpacked wrongly", incoming.size);
}

constexpr int kBlock = 8;

std::vector<int> block_counts(const Group& group) {
  std::vector<int> counts;
  for (const size_t size : {16, 192, 200, 8192, 8200, 200'000}) {
    counts.push_back(static_cast<int>(group.clamp(size)) / kBlock);
  }
  return counts;
}

void strided(const Group& group) {
  for (const int blocks : block_counts(group)) {
    const Layout dense = Layout::contiguous(blocks * kBlock);
    const Layout sparse = Layout::strided(blocks, kBlock, 3 * kBlock);
    exchange(group, sparse, dense);
    exchange(group, dense, sparse);
    exchange(group, sparse, sparse);
  }
}

void indexed(const Group& group) {
  for (const int blocks : block_counts(group)) {
    const Layout scattered = Layout::scattered(blocks * kBlock);
    const Layout sparse = Layout::strided(blocks, kBlock, kBlock + 1);
    exchange(group, scattered, sparse);
    exchange(group, sparse, scattered);
  }
}

struct Particle {
  char kind;
  double mass;
  int cell;

  bool operator==(const Particle&) const = default;
};

MPI_Datatype particle_type() {
  const int lengths[] = {1, 1, 1};
  const MPI_Aint offsets[] = {offsetof(Particle, kind), offsetof(Particle, mass),
                              offsetof(Particle, cell)};
  const MPI_Datatype members[] = {MPI_CHAR, MPI_DOUBLE, MPI_INT};
  MPI_Datatype unpadded;
  MPI_Datatype type;
  MPI_Type_create_struct(3, lengths, offsets, members, &unpadded);
  MPI_Type_create_resized(unpadded, 0, sizeof(Particle), &type);
  MPI_Type_free(&unpadded);
  MPI_Type_commit(&type);
  return type;
}

std::vector<Particle> particles_of(int rank, int count) {
  std::vector<Particle> particles(count);
  for (int i = 0; i < count; ++i) particles[i] = {static_cast<char>(i % 100), rank + i * 0.5, ~i};
  return particles;
}

void structure(const Group& group) {
  MPI_Datatype type = particle_type();
  for (const size_t size : sample_sizes(group)) {
    const int count = static_cast<int>(size / sizeof(Particle));
    std::vector<Particle> particles = particles_of(group.rank, count);
    MPI_Sendrecv_replace(particles.data(), count, type, group.right(), kTag, group.left(), kTag,
                         group.comm, MPI_STATUS_IGNORE);
    if (particles != particles_of(group.left(), count)) fail("%d structures differ", count);
  }
  MPI_Type_free(&type);
}

constexpr Case kDatatypeCases[] = {
    {"datatype/strided", strided},
    {"datatype/indexed", indexed},
    {"datatype/struct", structure},
};

}  // namespace

Cases datatype_cases() { return kDatatypeCases; }

}  // namespace weft::mpi_test
