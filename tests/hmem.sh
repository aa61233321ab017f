# shellcheck shell=bash
# The tests of device memory, as commands for tests/run, and what they install.

gpu_headers=$PWD/build/conda/gpu-headers

# Without micromamba the check is skipped, which CI does not allow.
install_gpu_headers() {
    command -v micromamba >/dev/null || [[ -n ${CI:-} ]] || return 0
    [[ -x $gpu_headers/installed ]] && return
    rm -rf "$gpu_headers"
    step "NVIDIA's and AMD's headers from conda-forge" timeout 600 micromamba create --yes --quiet \
        --prefix "$gpu_headers" --override-channels --channel conda-forge --no-deps \
        cuda-cudart-dev_linux-64 cuda-driver-dev_linux-64 cuda-crt-dev_linux-64 rocr-runtime &&
        install -m 755 /dev/null "$gpu_headers/installed"
}

# The file has only static assertions.
declarations_fit_the_headers() {
    g++ -std=c++20 -fsyntax-only -Wall -Werror -I . -I include -isystem "$gpu_headers/include" \
        -isystem "$gpu_headers/targets/x86_64-linux/include" tests/hmem/headers.cpp
}

# on_stand_in COMMAND [ARG...]: where the vendors' libraries are those of tests/hmem.
on_stand_in() { LD_LIBRARY_PATH=${built:?}/tests/hmem${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$@"; }

has_gpu() {
    /usr/bin/python3 -c 'import ctypes, sys; sys.exit(ctypes.CDLL("libcuda.so.1").cuInit(0))' 2>/dev/null
}

# It takes Catch2's arguments.
hmem_tests() { catch_cases run_program tests/hmem/weft-hmem "$@"; }

# These need a host that has no GPU software.
hmem_tests_without_runtime() {
    if /sbin/ldconfig -p | grep -q 'libcuda\.so\.1\|libhsa-runtime64\.so\.1'; then
        printf 'skipped  a GPU runtime is installed\n0 passed, 0 failed, 1 skipped\n'
    else
        hmem_tests '[no-gpu]'
    fi
}

# under_new_libfabric COMMAND [ARG...]: the one that conda-forge's MPICH has.
under_new_libfabric() { LD_PRELOAD=$PWD/build/conda/mpich/lib/libfabric.so.1 "$@"; }

# gpu_fabtests PLACES [OPTION...]
gpu_fabtests() { profile_fabtests --memory "$@"; }

gpu_bench() { "$built/tools/weft" bench --source "${address:?}" --iterations 200 --memory cuda; }

python_on_gpu() { pytest_path=tests/python/on_gpu.py pytest_cases "$@"; }
