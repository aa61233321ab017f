# shellcheck shell=bash
# The MPI test under each MPI, over the build that use_build has chosen. docs/clients.md explains
# the defects of Open MPI that these steps go around.

conda_root=$PWD/build/conda
every_call="sends reads writes atomics"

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

# Launchers listen on every interface and call the host by its name, so each job gets a network
# namespace with nothing but loopback.
on_loopback() {
    # shellcheck disable=SC2016  # the inner shell expands these
    built=${built:?} PATH=$PATH:/usr/sbin:/sbin unshare --net --map-root-user \
        bash -c 'source tests/suites.sh && ip link set lo up && "$@"' bash "$@"
}

# client_step NAME RANKS [OPTION...]
client_step() { step "$1, $2 ranks" on_loopback mpi_test soft0 "${@:2}"; }

# open_mpi_steps NAME [OPTION...]
open_mpi_steps() {
    local name=$1 options=(--skip window/ops/ "${@:2}")
    local mpi_mode mpi_calls=$every_call
    export mpi_mode=rdma mpi_calls
    client_step "$name, mtl and osc rdma" 2 "${options[@]}"
    client_step "$name, mtl and osc rdma, threads" 4 --threads --max-size 65536 "${options[@]}"
    mpi_calls="reads writes" OMPI_MCA_osc_rdma_network_max_amo=0 \
        client_step "$name, every operation" 2 --only window/ops/
    mpi_mode=btl client_step "$name, btl and osc rdma" 2 --skip match/truncation "${options[@]}"
}

mpich_steps() {
    local -x mpi_mode=mpich mpi_calls=$every_call
    client_step "MPICH 5" 2
    client_step "MPICH 5, threads" 3 --threads --max-size 65536
}

# with_conda_mpi NAME PACKAGE COMMAND [ARG...]
with_conda_mpi() {
    step "$2 from conda-forge" install_mpi "$1" "$2" || return
    mpi_launcher=$conda_root/$1/bin/mpiexec mpi_program=$conda_root/$1/weft-mpi-test "${@:3}"
}

# Says so if they must be skipped, which CI does not allow.
can_install_conda_mpis() {
    if command -v micromamba >/dev/null || [[ -n ${CI:-} ]]; then return 0; fi
    echo "skipped MPICH 5 and Open MPI 5: they are installed with micromamba, which is missing"
    return 1
}

client_steps() {
    open_mpi_steps "Open MPI 4.1" --skip window/contended/compare-64
    can_install_conda_mpis || return 0
    with_conda_mpi mpich mpich=5 mpich_steps
    with_conda_mpi openmpi openmpi=5 open_mpi_steps "Open MPI 5"
}
