# What `meson test` runs. docs/testing.md describes the suites.
#
# An entry's `run` is a command for tests/run. `needs` names the programs without which it is
# skipped. One whose processes spin while they wait is `alone`: it does not share the cores.

sanitizer = get_option('b_sanitize')
has_fabtests = is_variable('weft_fabtests')
has_mpi = is_variable('mpi_test')
has_command = is_variable('weft_command')
is_release = get_option('buildtype') == 'release' and sanitizer == 'none'
build_folder = meson.project_source_root() / 'build'

products = [plugin, rxm_alias, preload]
foreach name : ['weft_fabtests', 'weft_command', 'mgmt_library', 'python_native', 'python_plugin']
  products += get_variable(name, [])
endforeach

unit = {'run': ['unit_tests'], 'depends': unit_tests, 'alone': true}
fabtests = {'run': ['fabtests'], 'alone': true, 'if': has_fabtests}
on_gpu = fabtests + {'depends': stand_ins}
mpi_job = {'alone': true, 'if': has_mpi, 'depends': has_mpi ? [mpi_test, mpi_census] : []}
mpi_threads = mpi_job + {'run': ['mpi_test', 'shm', '2', '--threads']}
faults = {'alone': true, 'depends': fault_tests}

# By default RDM peers meet in shared memory. These send their traffic down the verbs path.
on_soft0 = {'FI_WEFT_DEVICE': 'soft0'}
mpi_threads_on_soft0 = mpi_job + {'run': ['mpi_test', 'soft0', '2', '--threads']}
rdm_cases = ['--only', 'rdm.*', sanitizer == 'thread' ? ['--skip', 'rdm.huge'] : []]

suites = {
  'quick': {
    'unit tests': unit,
    'the RDM protocol and its channels': {
      'run': ['rdm_tests', '~[model]~[.]'],
      'depends': rdm_tests,
    },
    # These run in one thread, where TSan has nothing to find.
    'the RDM protocol against its model': {
      'run': ['rdm_tests', '[model]'],
      'depends': rdm_tests,
      'if': sanitizer != 'thread',
    },
    'weft-fabtests': fabtests + {
      'run': sanitizer == 'thread' ? ['fabtests', '--skip', 'rdm.huge'] : ['fabtests'],
    },
    'MPI, 2 ranks, threads': mpi_threads,
    'on soft0, unit tests': unit + {'run': ['provider_tests'], 'env': on_soft0},
    'on soft0, weft-fabtests': fabtests + {'run': ['fabtests', rdm_cases], 'env': on_soft0},
    'on soft0, MPI, 2 ranks, threads': mpi_threads_on_soft0,
  },
}

subdir(sanitizer == 'none' ? 'plain' : 'sanitized')

foreach suite, entries : suites
  foreach name, entry : entries
    if not entry.get('if', true)
      continue
    endif
    test(
      name,
      find_program('../run'),
      args: [meson.project_build_root(), entry['run']],
      depends: [products, entry.get('depends', [])],
      env: entry.get('env', {}) + {'WEFT_TEST_NEEDS': ' '.join(entry.get('needs', []))},
      is_parallel: not entry.get('alone', false),
      protocol: 'tap',
      suite: suite,
      timeout: entry.get('timeout', 900),
    )
  endforeach
endforeach

# These take long, or install packages, and run only when they are named.
add_test_setup('default', exclude_suites: ['demo', 'gpu', 'profiles-all', 'vm', 'vm-all', 'packages'], is_default: true)
