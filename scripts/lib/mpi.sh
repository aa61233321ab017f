# shellcheck shell=bash
# Runs an MPI program on this host, with weft as its only transport. FI_PROVIDER_PATH must be set.

# weft_mpirun RANKS [MPIRUN_OPTION...] PROGRAM [ARG...]
weft_mpirun() {
    FI_PROVIDER=weft timeout 900 mpirun --allow-run-as-root --oversubscribe \
        --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include weft --mca btl self \
        --mca osc pt2pt --mca oob_tcp_if_include lo -np "$@"
}

# Prints the devices that connections were made over, from a log written with FI_LOG_LEVEL=info.
devices_in_log() {
    sed -n 's/.*:weft:.* connected to .* over \([^ ]*\)$/\1/p' "$1" | sort -u | paste -sd ' '
}
