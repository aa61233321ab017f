# The suites of a build with a sanitizer.

if sanitizer == 'thread'
  suites += {
    'tsan': {
      'weft-fabtests with threads, spin': fabtests + {
        'run': ['fabtests', '--only', '*thread*'],
        'env': {'FI_WEFT_LOCK': 'spin'},
      },
      'threads in cuda memory': on_gpu + {'run': ['on_stand_in', 'gpu_fabtests', 'cuda', '--only', '*thread*', '*auto_progress*']},
      'faults on soft0': faults + {'run': ['fault_tests', '[nic]~[figures],[random],[auto]']},
      'faults in shared memory': faults + {'run': ['shm_fault_tests', '[nic]~[figures]', '[random]']},
      'threads that allocate, send and free': {
        'run': ['memory_tests', '[threads]'],
        'depends': memory_tests,
        'alone': true,
      },
    },
  }
  subdir_done()
endif

light_faults = '~[figures]~[sweep]~[.]~64 ranks*'
suites += {
  'asan': {
    'faults on soft0': faults + {'run': ['fault_tests', light_faults]},
    'faults in shared memory': faults + {'run': ['shm_fault_tests', light_faults]},
    'device memory': {
      'run': ['on_stand_in', 'hmem_tests', '[stand-in]'],
      'depends': [stand_ins, hmem_tests],
      'alone': true,
    },
    'weft-fabtests in cuda memory': on_gpu + {'run': ['on_stand_in', 'gpu_fabtests', 'cuda', '--skip', 'rdm.huge']},
    'fuzzed handshakes and packets': faults + {'run': ['fuzz_wire', '500'], 'if': has_wire_fuzzer},
  },
  'python': {
    'Python with ASan and UBSan': {
      'run': ['pytest_cases', 'sanitized_python'],
      'needs': ['pytest-3', 'clang++'],
      'alone': true,
      'if': is_variable('python_native'),
    },
    'the same, on the stand-in GPU': {
      'run': ['on_stand_in', 'python_on_gpu', 'sanitized_python'],
      'depends': stand_ins,
      'needs': ['pytest-3', 'clang++'],
      'alone': true,
      'if': is_variable('python_native'),
    },
  },
}

if mgmt.found()
  fuzz = {'depends': get_variable('mgmt_fuzzer', []), 'if': is_variable('mgmt_fuzzer')}
  suites += {
    'topo': {
      'the management library': {'run': ['mgmt_tests'], 'depends': mgmt_tests},
      'fuzzed files': fuzz + {'run': ['mgmt_fuzz', '8000', 'tests/mgmt/samples']},
      'fuzzed replies': fuzz + {'run': ['mgmt_fuzz', '400'], 'env': {'WEFT_FUZZ_REPLIES': '1'}},
    },
  }
endif
