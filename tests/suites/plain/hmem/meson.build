# Device memory: on the stand-ins, and on a real GPU.

own_tests = {'depends': [stand_ins, hmem_tests], 'alone': true}
conda = build_folder / 'conda'
not_huge = ['--skip', 'rdm.huge']

entries = {
  'device memory': own_tests + {'run': ['on_stand_in', 'hmem_tests', '[stand-in]']},
  'no runtime': own_tests + {'run': ['hmem_tests_without_runtime']},
  'no runtime, under libfabric 2': own_tests + {
    'run': ['under_new_libfabric', 'hmem_tests_without_runtime'],
    'needs': [conda / 'mpich/weft-mpi-test'],
  },
  'the headers of the vendors': {
    'run': ['declarations_fit_the_headers'],
    'needs': [conda / 'gpu-headers/installed'],
  },
  'weft-fabtests on a GPU that exports nothing': on_gpu + {
    'run': ['on_stand_in', 'gpu_fabtests', 'cuda', rdm_cases, not_huge],
    'env': {'STAND_IN_GPU': 'no_dmabuf,no_ipc'},
  },
  'under mlx5, weft-fabtests in cuda memory': on_gpu + {
    'run': ['on_stand_in', 'gpu_fabtests', 'cuda', not_huge],
    'env': on_soft0 + {'SOFTVERBS_PROFILE': 'mlx5'},
  },
}
real = {
  'device memory on a GPU': own_tests + {'run': ['hmem_tests', '[any-gpu]']},
  'weft bench on a GPU': {'run': ['gpu_bench'], 'alone': true, 'if': has_command},
  'Python on a GPU': {'run': ['python_on_gpu', 'in_venv', 'from-wheel'], 'alone': true},
}
foreach places : ['cuda', 'cuda,host', 'host,cuda']
  name = f'weft-fabtests in @places@ memory'
  cases = places == 'cuda' ? [] : not_huge
  entries += {
    name: on_gpu + {'run': ['on_stand_in', 'gpu_fabtests', places, cases]},
    f'on soft0, @name@': on_gpu + {
      'run': ['on_stand_in', 'gpu_fabtests', places, rdm_cases, cases],
      'env': on_soft0,
    },
    f'on soft0 without dmabufs, @name@': on_gpu + {
      'run': ['on_stand_in', 'gpu_fabtests', places, cases],
      'env': on_soft0 + {'SOFTVERBS_PROFILE': 'minimal'},
    },
  }
  # soft0 cannot reach a real GPU through its dmabufs, and so is given none.
  real += {
    f'on a GPU, @name@': fabtests + {
      'run': ['gpu_fabtests', places],
      'env': {'FI_HMEM_DISABLE_P2P': '1'},
    },
  }
endforeach
suites += {'hmem': entries, 'gpu': real}
