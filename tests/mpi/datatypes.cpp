// Derived datatypes, which reach the transport in buffers that MPI allocates and frees at once.

#include <cstddef>
#include <utility>

#include "tests/mpi/harness.hpp"
#include "tests/mpi/payload.hpp"

namespace weft::mpi_test {
namespace {

// A committed datatype over bytes, with the offset of each byte in the order it travels.
class Layout {
 public:
  static Layout contiguous(int bytes) { return strided(1, bytes, bytes); }

  static Layout strided(int blocks, int length, int stride) {
    Layout layout;
    for (int block = 0; block < blocks; ++block) layout.add_block(block * stride, length);
    MPI_Type_vector(blocks, length, stride, MPI_BYTE, &layout.type_);
    MPI_Type_commit(&layout.type_);
    return layout;
  }

  // Blocks of uneven lengths, at descending addresses.
  static Layout scattered(int bytes) {
    Layout layout;
    std::vector<int> lengths;
    std::vector<int> starts;
    for (int remaining = bytes; remaining > 0; remaining -= lengths.back()) {
      lengths.push_back(std::min(remaining, 1 + remaining % 29));
      starts.push_back(2 * (remaining - lengths.back()));
      layout.add_block(starts.back(), lengths.back());
    }
    MPI_Type_indexed(static_cast<int>(lengths.size()), lengths.data(), starts.data(), MPI_BYTE,
                     &layout.type_);
    MPI_Type_commit(&layout.type_);
    return layout;
  }

  Layout(Layout&& other) noexcept
      : type_(std::exchange(other.type_, MPI_DATATYPE_NULL)),
        offsets_(std::move(other.offsets_)),
        extent_(other.extent_) {}

  ~Layout() {
    if (type_ != MPI_DATATYPE_NULL) MPI_Type_free(&type_);
  }

  MPI_Datatype type() const { return type_; }
  size_t size() const { return offsets_.size(); }
  std::vector<uint8_t> blank() const { return std::vector<uint8_t>(extent_, kGap); }

  // The memory that holds this message in this layout.
  std::vector<uint8_t> image(const Message& message) const {
    Payload packed(message);
    std::vector<uint8_t> memory = blank();
    for (size_t i = 0; i < size(); ++i) memory[offsets_[i]] = packed.data()[i];
    return memory;
  }

 private:
  static constexpr uint8_t kGap = 0x5A;

  Layout() = default;

  void add_block(int start, int length) {
    for (int i = 0; i < length; ++i) offsets_.push_back(start + i);
    extent_ = std::max(extent_, start + length);
  }

  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  std::vector<int> offsets_;
  int extent_ = 0;
};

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
