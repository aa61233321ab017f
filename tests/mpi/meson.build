mpi_test = executable(
  'weft-mpi-test',
  'collectives.cpp',
  'datatypes.cpp',
  'harness.cpp',
  'main.cpp',
  'matching.cpp',
  'payload.cpp',
  'point_to_point.cpp',
  'probe_cancel.cpp',
  'threaded.cpp',
  include_directories: root_include,
  dependencies: [mpi, threads],
)
