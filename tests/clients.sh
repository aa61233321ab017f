# shellcheck shell=bash
# Installing the MPIs of conda-forge, and isolating a job.

conda_root=$PWD/build/conda

# install_mpi NAME PACKAGE: makes $conda_root/NAME, with the MPI test compiled for it as one unit.
install_mpi() {
    local prefix=$conda_root/$1 source
    if [[ -x $prefix/weft-mpi-test ]]; then
        [[ -n $(find tests/mpi -newer "$prefix/weft-mpi-test") ]] || return 0
    else
        rm -rf "$prefix"
        timeout 600 micromamba create --yes --quiet --prefix "$prefix" --override-channels \
            --channel conda-forge "$2" libfabric=2.6 || return
    fi
    for source in tests/mpi/*.cpp; do
        [[ $source == */census.cpp ]] || echo "#include \"$source\""
    done | g++ -std=c++20 -Wall -Werror -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX -I . \
        -isystem "$prefix/include" -x c++ - -o "$prefix/weft-mpi-test" -pthread \
        -L "$prefix/lib" -Wl,-rpath,"$prefix/lib" -lmpi
}

# It is made for x86-64 alone.
install_intel_mpi() {
    [[ ! -x $conda_root/intel/bin/impi_info && $(uname -m) == x86_64 ]] || return 0
    rm -rf "$conda_root/intel"
    timeout 600 micromamba create --yes --quiet --prefix "$conda_root/intel" --override-channels \
        --channel conda-forge impi_rt=2021.17
}

# Launchers listen on every interface and call the host by its name, so each job gets a network
# namespace with nothing but loopback.
on_loopback() {
    # shellcheck disable=SC2016  # the inner shell expands these
    built=${built:?} PATH=$PATH:/usr/sbin:/sbin unshare --net --map-root-user \
        bash -c 'source tests/suites.sh && ip link set lo up && "$@"' bash "$@"
}

# Without micromamba their tests are skipped, which CI does not allow.
install_conda_mpis() {
    command -v micromamba >/dev/null || [[ -n ${CI:-} ]] || return 0
    step "MPICH 5 from conda-forge" install_mpi mpich mpich=5 &&
        step "Open MPI 5 from conda-forge" install_mpi openmpi openmpi=5 &&
        step "Intel MPI from conda-forge" install_intel_mpi
}
