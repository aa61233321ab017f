# libfabric looks into no subfolder, and by itself loads only a file that is named librxm-fi.so.
rxm_alias = shared_library(
  'weft-as-rxm-fi',
  'provider.cpp',
  dependencies: [util, libfabric, dl],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: plugin_link_args,
  link_depends: exports,
  install: get_option('python') != 'only',
  install_dir: get_option('libdir') / 'libfabric/as-rxm',
)
