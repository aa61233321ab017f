mpi_demo = executable('weft-mpi-demo', 'mpi_demo.cpp', dependencies: mpi)
