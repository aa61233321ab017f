mpi_test = executable(
  'weft-mpi-test',
  'accumulate.cpp',
  'collectives.cpp',
  'components.cpp',
  'contention.cpp',
  'datatypes.cpp',
  'harness.cpp',
  'main.cpp',
  'matching.cpp',
  'passive_target.cpp',
  'payload.cpp',
  'point_to_point.cpp',
  'probe_cancel.cpp',
  'put_get.cpp',
  'threaded.cpp',
  'window.cpp',
  include_directories: root_include,
  dependencies: [mpi, threads],
  override_options: 'optimization=1',
)

# scripts/compare compiles this again, for the MPI that it installs.
mpi_bench = [
  executable('weft-mpi-bench', 'bench/main.cpp', dependencies: mpi),
  shared_module('weft-local-hints', 'bench/local_hints.cpp', dependencies: libfabric_headers),
]

mpi_census = shared_module('weft-census', 'census.cpp', dependencies: [libfabric_headers, threads])
