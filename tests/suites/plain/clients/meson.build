# The MPI test under each MPI. docs/clients.md explains the defects of Open MPI that these go around.

every_call = {'mpi_calls': 'sends reads writes atomics'}
small = ['--threads', '--max-size', '65536']

clients = {'Open MPI 4.1': {'env': {}, 'needs': ['ip']}}
foreach name, folder : {'Open MPI 5': 'openmpi', 'MPICH 5': 'mpich'}
  prefix = build_folder / 'conda' / folder
  clients += {
    name: {
      'env': {'mpi_launcher': prefix / 'bin/mpiexec', 'mpi_program': prefix / 'weft-mpi-test'},
      'needs': ['ip', prefix / 'weft-mpi-test'],
    },
  }
endforeach

entries = {}
foreach name, client : clients
  if name == 'MPICH 5'
    mpich = every_call + {'mpi_mode': 'mpich'}
    jobs = {'2 ranks': [mpich, ['2']], '3 ranks, threads': [mpich, ['3', small]]}
  else
    rdma = every_call + {'mpi_mode': 'rdma'}
    left_out = ['--skip', 'window/ops/']
    if name == 'Open MPI 4.1'
      left_out += ['--skip', 'window/contended/compare-64']
    endif
    jobs = {
      'mtl and osc rdma, 2 ranks': [rdma, ['2', left_out]],
      'mtl and osc rdma, 4 ranks, threads': [rdma, ['4', small, left_out]],
      'every operation, 2 ranks': [
        rdma + {'mpi_calls': 'reads writes', 'OMPI_MCA_osc_rdma_network_max_amo': '0'},
        ['2', '--only', 'window/ops/'],
      ],
      'btl and osc rdma, 2 ranks': [
        every_call + {'mpi_mode': 'btl'},
        ['2', '--skip', 'match/truncation', left_out],
      ],
    }
  endif
  foreach what, how : jobs
    foreach medium : ['shm', 'soft0']
      job = {'env': client['env'] + how[0], 'run': ['on_loopback', 'mpi_test', medium, how[1]]}
      entries += {f'@name@ over @medium@, @what@': mpi_job + client + job}
    endforeach
  endforeach
endforeach
suites += {'clients': entries}
