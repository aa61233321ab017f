# shellcheck shell=bash
# Runs an MPI program with weft as its only transport. FI_PROVIDER_PATH must be set.
# The modes are chosen to reach each part of the provider. `weft run` has the settings for programs.
#
# mpi_launcher names the MPI's mpiexec, by default Debian's Open MPI, and mpi_mode how it uses weft:
#   mtl    Open MPI 4: tagged messages, which also carry windows (the default)
#   rdma   Open MPI: tagged messages, and windows on RMA and atomics
#   btl    Open MPI: untagged messages, and windows on RMA and atomics
#   mpich  MPICH, which takes each rank for a host of its own
# Open MPI's ranks run on this host, unless mpi_hosts lists hosts that mpi_interface reaches.

# weft_mpirun RANKS [MPIRUN_OPTION...] PROGRAM [ARG...]
weft_mpirun() {
    local launch=(timeout 900 "${mpi_launcher:-mpirun}") transports
    local tagged=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include weft)
    local windows=(--mca btl "self,ofi" --mca osc rdma --mca osc_rdma_btls ofi)
    case ${mpi_mode:-mtl} in
        mtl) transports=("${tagged[@]}" --mca btl self --mca osc pt2pt) ;;
        rdma) transports=("${tagged[@]}" "${windows[@]}") ;;
        btl) transports=(--mca pml ob1 --mca btl_ofi_mode 2 --mca btl_ofi_provider_include weft
            "${windows[@]}") ;;
        mpich)
            FI_PROVIDER=weft MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ofi "${launch[@]}" -n "$@"
            return
            ;;
    esac
    [[ -z ${mpi_hosts:-} ]] || launch+=(--host "$mpi_hosts")
    FI_PROVIDER=weft "${launch[@]}" --allow-run-as-root --oversubscribe -x FI_PROVIDER \
        -x FI_PROVIDER_PATH --mca oob_tcp_if_include "${mpi_interface:-lo}" "${transports[@]}" -np "$@"
}

# Prints the devices that connections were made over, from a log written with FI_LOG_LEVEL=info.
devices_in_log() {
    sed -n 's/.*:weft:.* connected to .* over \([^ ]*\)$/\1/p' "$1" | sort -u | paste -sd ' '
}
