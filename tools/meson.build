weft_sources = files(
  'bench/command.cpp',
  'bench/formats.cpp',
  'bench/measure.cpp',
  'bench/plot.cpp',
  'doctor/command.cpp',
  'doctor/gpu.cpp',
  'doctor/host.cpp',
  'doctor/port_choice.cpp',
  'doctor/ports.cpp',
  'doctor/transfer.cpp',
  'environment.cpp',
  'fabric/isolated.cpp',
  'fabric/library.cpp',
  'fabric/plugin.cpp',
  'fabric/software.cpp',
  'fabric/survey.cpp',
  'main.cpp',
  'mpi.cpp',
  'run/command.cpp',
  'run/job_report.cpp',
  'run/settings.cpp',
  'run/supervise.cpp',
  'stat/command.cpp',
  'stat/mpi_process.cpp',
  'stat/query.cpp',
  'stat/report.cpp',
  'terminal.cpp',
)
weft_args = [
  '-DWEFT_VERSION="@0@"'.format(meson.project_version()),
  '-DWEFT_BINDIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
  '-DWEFT_LIBDIR="@0@"'.format(get_option('prefix') / get_option('libdir')),
  '-DWEFT_SYSTEM_PROVIDERS="@0@"'.format(libfabric.get_variable('libdir') / 'libfabric'),
]
weft_dependencies = [cli11, fabtests_fixture, nlohmann_json, dependency('dl')]

if mgmt.found()
  weft_sources += files('doctor/subnet.cpp', 'topo/actions.cpp', 'topo/command.cpp')
  weft_args += '-DWEFT_HAS_MGMT'
  weft_dependencies += mgmt
  install_man('../man/weft-topo.1')
else
  weft_sources += files('../mgmt/text.cpp')
endif

# Always merged: each subcommand includes CLI11, which takes most of the time. Not optimized, which
# would triple that time: the loops that are timed, and the work on subnets, are in the libraries.
weft_command = executable(
  'weft',
  weft_sources,
  cpp_args: weft_args,
  dependencies: weft_dependencies,
  override_options: 'optimization=0',
  install: true,
  install_tag: 'tools',
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
)
meson.override_find_program('weft', weft_command)

install_man('../man/weft.1')
if not get_option('fabtests').disabled()
  install_data('weft-validate', install_dir: get_option('bindir'), install_tag: 'tools')
endif
