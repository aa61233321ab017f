version = meson.project_version().split('.')

core = declare_dependency(
  link_with: static_library(
    'weft-core',
    'address_table.cpp',
    'atomic_ops.cpp',
    'atomics.cpp',
    'av.cpp',
    'completions.cpp',
    'eq.cpp',
    'hints.cpp',
    'info.cpp',
    'log.cpp',
    'nic.cpp',
    'posted_receives.cpp',
    'regions.cpp',
    'unexpected_messages.cpp',
    cpp_args: ['-DWEFT_VERSION_MAJOR=' + version[0], '-DWEFT_VERSION_MINOR=' + version[1]],
    dependencies: [util, libfabric],
    gnu_symbol_visibility: 'inlineshidden',
  ),
  dependencies: [util, libfabric],
)
