# The suites of a build without a sanitizer.

# Counts of instructions, pages and heap would include what glibc does for MALLOC_PERTURB_.
unperturbed = {'MALLOC_PERTURB_': '0'}
counted = {'env': unperturbed, 'alone': true, 'if': is_release and has_fabtests}
is_x86 = host_machine.cpu_family() == 'x86_64'

suites += {
  'release': {
    'the installed plug-in': {'run': ['installed_plugin'], 'needs': ['fi_info']},
    'weft-fabtests on tcp': fabtests + {'run': ['known_good_on', 'tcp', 'msg.*']},
    'weft-fabtests on tcp;ofi_rxm': fabtests + {'run': ['known_good_on', 'tcp;ofi_rxm', 'rdm.*']},
    'weft-fabtests in a sandbox': fabtests + {
      'run': ['sandboxed_fabtests', rdm_cases],
      'depends': sandbox,
    },
    'MPI, 2 ranks': mpi_job + {'run': ['mpi_test', 'shm', '2']},
    'MPI, 8 ranks, threads': mpi_job + {'run': ['mpi_test', 'shm', '8', '--threads']},
    'on soft0, MPI, 8 ranks, threads': mpi_job + {'run': ['mpi_test', 'soft0', '8', '--threads']},
    'NetPIPE': mpi_job + {'run': ['netpipe', 'shm', '8388608'], 'needs': ['NPopenmpi']},
    'on soft0, NetPIPE': mpi_job + {'run': ['netpipe', 'soft0', '8388608'], 'needs': ['NPopenmpi']},
    'small messages within their instruction budgets': counted + {
      'run': ['scripts/bench', 'instructions', '--check'],
      'depends': counted_loop,
      'needs': ['valgrind'],
    },
    'a cache hit within 150 instructions': counted + {
      'run': ['scripts/bench', 'cache', '--budget', '150'],
      'depends': memory_tests,
      'if': is_release and is_x86,
    },
  },
  'demo': {'the demo': {'run': ['scripts/demo'], 'alone': true}},
  'faults': {
    'faults on soft0': faults + {'run': ['fault_tests'], 'env': unperturbed},
    'faults in shared memory': faults + {'run': ['shm_fault_tests', '~[.]'], 'env': unperturbed},
  },
}

# The quick suite has the no-op lock: weft-fabtests asks for FI_THREAD_DOMAIN.
entries = {
  'MPI, 8 ranks': mpi_job + {'run': ['mpi_test', 'shm', '8', '--max-size', '1048576']},
  'ofi_rxm over weft': fabtests + {'run': ['fabtests_under_rxm']},
}
foreach lock : ['mutex', 'spin']
  locked = {'env': {'FI_WEFT_LOCK': lock}}
  entries += {
    f'@lock@ lock, unit tests': unit + locked,
    f'@lock@ lock, weft-fabtests': fabtests + locked,
    f'@lock@ lock, MPI, 2 ranks, threads': mpi_threads + locked,
    f'@lock@ lock, on soft0, weft-fabtests': fabtests + {
      'run': ['fabtests', rdm_cases, '--skip', 'rdm.huge'],
      'env': locked['env'] + on_soft0,
    },
  }
endforeach
suites += {'debug': entries}

entries = {
  'an unknown profile is explained': {'run': ['unknown_profile_is_explained'], 'needs': ['fi_info']},
}
whole_faults = {}
foreach profile : ['infiniband', 'iwarp', 'minimal', 'late', 'mlx5', 'bnxt_re', 'irdma', 'cxgb4']
  profiled = {'env': {'SOFTVERBS_PROFILE': profile} + on_soft0}
  # Only minimal changes how a message beyond 4 GiB is read.
  cases = profile == 'minimal' ? [] : ['--skip', 'rdm.huge']
  entries += {
    f'@profile@, provider tests': unit + profiled + {'run': ['provider_tests']},
    f'@profile@, channels': profiled + {'run': ['rdm_tests', '[channel]'], 'depends': rdm_tests},
    f'@profile@, weft-fabtests': fabtests + profiled + {'run': ['profile_fabtests', cases]},
    f'@profile@, MPI, 2 ranks, threads': mpi_threads_on_soft0 + profiled,
    f'@profile@, bad keys': faults + profiled + {'run': ['fault_tests', '*bad key*']},
  }
  whole_faults += {
    f'@profile@, faults': faults + {'run': ['fault_tests'], 'env': profiled['env'] + unperturbed},
  }
endforeach
entries += {
  'iwarp, a race of connections': {
    'run': ['rdm_tests', '[iwarp]'],
    'env': {'SOFTVERBS_PROFILE': 'iwarp'},
    'depends': rdm_tests,
  },
  'lookups that fail twice in three': fabtests + {
    'run': ['fabtests', '--only', '*.forms', 'dgram.*sizes'],
    'env': {'SOFTVERBS_FAULTS': 'lookups=2'} + on_soft0,
  },
}
suites += {'profiles': entries, 'profiles-all': whole_faults}

memory = {'depends': memory_tests, 'env': unperturbed, 'needs': ['ip'], 'alone': true}
costs = memory + {'depends': cost_tests}
suites += {
  'memory': {
    'memory on soft0': memory + {'run': ['memory_tests_on', 'soft0', '~[spy]~[.]']},
    'memory on soft0 as a NIC': memory + {
      'run': ['memory_tests_on', 'standin0', '[spy],[replay],[fork],[cost],[mapping]~[soft0]'],
    },
    'threads under jemalloc': memory + {'run': ['threads_under', 'libjemalloc.so.2']},
    'threads under mimalloc': memory + {'run': ['threads_under', 'libmimalloc.so.2']},
    'matching grows linearly': {'run': ['growth_tests'], 'depends': growth_tests},
    'requests, doorbells and channels': costs + {'run': ['cost_tests_with_nic', '[nic]']},
    'no shared cache line': costs + {'run': ['cost_tests', '[sharing]'], 'if': is_release and is_x86},
  },
}

entries = {}
foreach script : ['doctor', 'ports', 'run', 'clients', 'bench', 'stat', 'install', 'manual', 'compare', 'layers']
  entries += {
    script + '_test.py': mpi_job + {
      'run': ['tool_tests', script + '_test.py'],
      'needs': ['ip', 'ibsim', 'groff', 'fi_info', 'ib_send_lat'],
      'if': has_command and has_mpi and has_fabtests,
      'depends': [mpi_job['depends'], get_variable('mpi_bench', []), contenders, stand_ins, unit_tests],
    },
  }
endforeach
foreach mpi : ['mpich', 'openmpi']
  entries += {
    f'weft run under @mpi@ 5': mpi_job + {
      'run': ['tool_tests', 'run_test.py', 'Jobs'],
      'env': {'WEFT_MPI': build_folder / 'conda' / mpi},
      'needs': [build_folder / 'conda' / mpi / 'weft-mpi-test'],
      'if': has_command and has_mpi,
    },
  }
endforeach
entries += {
  'Intel MPI': mpi_job + {
    'run': ['tool_tests', 'intel_mpi_test.py'],
    'needs': [build_folder / 'conda/intel/bin/impi_info', build_folder / 'conda/mpich/weft-mpi-test'],
    'if': has_command and has_mpi,
  },
}
suites += {'tools': entries}

if mgmt.found() and has_command
  suites += {
    'topo': {
      'the management library': {'run': ['mgmt_tests'], 'depends': mgmt_tests},
      'files': {'run': ['topo_tests', 'files_test.py'], 'needs': ['dot']},
      'faults and designs': {'run': ['topo_tests', 'structure_test.py']},
      'ibsim': {'run': ['topo_tests', 'live_test.py'], 'needs': ['ibsim', 'opensm', 'ibnetdiscover']},
    },
  }
endif

# scripts/test installs the module with pip, as a user would.
installed = {'needs': [build_folder / 'python/from-wheel/bin/python']}
suites += {
  'python': {
    'the example in the manual': installed + {'run': ['isolated_example']},
    'the installed module': installed + {'run': ['pytest_cases', 'in_venv', 'from-wheel'], 'alone': true},
    'the installed module, on soft0': installed + {
      'run': ['pytest_cases', 'in_venv', 'from-wheel'],
      'env': on_soft0,
      'alone': true,
    },
    'the installed module, on the stand-in GPU': installed + {
      'run': ['on_stand_in', 'python_on_gpu', 'in_venv', 'from-wheel'],
      'depends': stand_ins,
      'alone': true,
    },
    'the installed stubs': installed + {'run': ['installed_stubs']},
  },
}

vm = {
  'depends': [mpi_job['depends'], conformance, memory_tests, fault_tests, cost_tests, rdm_tests, hmem_tests, stand_ins],
  'env': unperturbed,
  'needs': ['qemu-system-x86_64'],
  'alone': true,
  'timeout': 3000,
}
packages = mpi_job + {'timeout': 3000}
siw = vm + {'env': unperturbed + {'RXE_VM_DRIVER': 'siw'}}
suites += {
  'vm': {
    'Soft-RoCE, one host': vm + {'run': ['in_vm', 'one-host']},
    'Soft-RoCE, two hosts': vm + {'run': ['in_vm', 'two-hosts']},
    'Soft-RoCE, two cables': vm + {'run': ['in_vm', 'two-cables']},
    'Soft-iWARP, one host': siw + {'run': ['in_vm', 'one-host']},
    'Soft-iWARP, two hosts': siw + {'run': ['in_vm', 'two-hosts']},
  },
  'vm-all': {
    'all of Soft-RoCE, one host': vm + {'run': ['in_vm', 'one-host', 'all']},
    'all of Soft-RoCE, two hosts': vm + {'run': ['in_vm', 'two-hosts', 'all']},
    'all of Soft-RoCE, two cables': vm + {'run': ['in_vm', 'two-cables', 'all']},
    'all of Soft-iWARP, two cables': siw + {'run': ['in_vm', 'two-cables', 'all']},
    'all of Soft-iWARP, one host': siw + {'run': ['in_vm', 'one-host', 'all']},
    'all of Soft-iWARP, two hosts': siw + {'run': ['in_vm', 'two-hosts', 'all']},
  },
  'packages': {
    'the Debian package': packages + {'run': ['tool_tests', 'packages_test.py', '-k', 'debian']},
    'a Meson subproject': packages + {'run': ['tool_tests', 'packages_test.py', '-k', 'subproject']},
    'weft-validate': packages + {'run': ['tool_tests', 'packages_test.py', 'Validation']},
  },
}

subdir('clients')
subdir('device')
subdir('hmem')
