weft_sources = files('main.cpp', 'terminal.cpp')
weft_args = ['-DWEFT_VERSION="@0@"'.format(meson.project_version())]
weft_dependencies = [cli11, fmt]

if mgmt.found()
  weft_sources += files('topo/actions.cpp', 'topo/command.cpp')
  weft_args += '-DWEFT_HAS_MGMT'
  weft_dependencies += mgmt
endif

# Always merged: each subcommand includes CLI11, which takes most of the time.
weft_command = executable(
  'weft',
  weft_sources,
  cpp_args: weft_args,
  dependencies: weft_dependencies,
  override_options: ['unity=on', 'unity_size=100', 'optimization=1'],
  install: true,
  install_tag: 'tools',
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
)
