util = declare_dependency(
  link_with: static_library(
    'weft-util',
    'address.cpp',
    'local_socket.cpp',
    'segment.cpp',
    include_directories: root_include,
    gnu_symbol_visibility: 'inlineshidden',
  ),
  include_directories: root_include,
  dependencies: [threads, libfabric.partial_dependency(compile_args: true, includes: true)],
)
