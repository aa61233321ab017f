# shellcheck shell=bash
# Installing the Python module, and its tests. One pip build serves them all, but for the sanitizers.

python_packages=(pybind11-dev python3-dev python3-mesonpy python3-pip python3-numpy python3-pytest
    patchelf git iproute2 mypy)
python_work=$PWD/build/python
python_installed=

# in_venv NAME ARG...: runs that environment's Python with no variable but paths, the device and its address.
in_venv() {
    env -i PATH=/usr/bin:/bin ${FI_WEFT_DEVICE:+"FI_WEFT_DEVICE=$FI_WEFT_DEVICE"} \
        ${LD_LIBRARY_PATH:+"LD_LIBRARY_PATH=$LD_LIBRARY_PATH"} ${RXE_ADDR:+"RXE_ADDR=$RXE_ADDR"} \
        timeout 900 "$python_work/$1/bin/python" -B "${@:2}"
}

# pip_install NAME ARG...: into a new environment, which also sees Debian's packages.
pip_install() {
    /usr/bin/python3 -m venv --system-site-packages --without-pip "$python_work/$1" &&
        CXXFLAGS=-Werror timeout 900 "$python_work/$1/bin/python" -m pip --isolated install \
            --no-index --cache-dir "$python_work/cache" "${@:2}"
}

# The repository is a snapshot of the working tree, so that uncommitted changes are tested. Given a
# commit's hash, pip leaves the wheel that it builds in its cache.
install_from_git_url() (
    rm -rf "$python_work"
    repository=$python_work/snapshot.git
    git init --quiet --bare "$repository" || exit
    snapshot() { git --git-dir "$repository" --work-tree . "$@"; }
    snapshot add --all &&
        snapshot -c user.name=test -c user.email=test@localhost commit --quiet --no-gpg-sign \
            --message snapshot &&
        pip_install from-git --no-build-isolation --config-settings setup-args=-Doptimization=0 \
            "git+file://$repository@$(snapshot rev-parse HEAD)"
)

# The wheel holds the package and none of weft's other parts.
install_from_wheel() {
    local wheel
    wheel=$(find "$python_work/cache" -name 'weft-*.whl')
    pip_install from-wheel "$wheel" &&
        ! /usr/bin/python3 -m zipfile --list "$wheel" | grep -Ev '^(File Name|weft/|weft-.*-info/)'
}

install_python_module() {
    [[ -z $python_installed ]] || return 0
    require_packages "${python_packages[@]}"
    step "Python: pip install of a git URL" install_from_git_url &&
        step "Python: pip install of the wheel" install_from_wheel && python_installed=yes
}

manual_example() { awk '/^```/ && inside { exit } inside; /^```python/ { inside = 1 }' docs/python.md; }

# python_example DEVICE: the example takes the first address it finds, so isolate it.
python_example() {
    local output
    output=$(in_venv from-git -c "$(manual_example)") || return
    echo "$output"
    [[ $output == "$1 4999950000.0 9999900000.0" ]]
}

isolated_example() {
    PATH=$PATH:/usr/sbin unshare --net --map-root-user bash -c \
        'ip link set lo up && source tests/python.sh && python_example soft0'
}

# For the VM, whose CPU is too slow for pytest and for 4,096 blocks.
block_cache_example() { in_venv from-git tests/python/test_block_cache.py 64; }

# For the VM: soft0 has no such limit.
late_fork_is_refused() {
    in_venv from-git -c 'import os, weft; weft.devices(); os.wait() if os.fork() else weft.Domain()' \
        2>&1 | grep 'forked after .* cannot open rxe0'
}

# pytest_cases PYTHON...: runs tests/python, or $pytest_path, and counts its cases.
pytest_cases() {
    local output
    output=$("$@" -m pytest -q --capture=sys --tb=short -p no:cacheprovider \
        -W error::pytest.PytestUnraisableExceptionWarning "${pytest_path:-tests/python}" 2>&1) ||
        { echo "$output"; return 1; }
    sed -n 's/^\([0-9]*\) passed in .*/\1 passed, 0 failed/p' <<<"$output" | grep .
}

# The interpreter is not instrumented, so the runtime is preloaded. Its record of dynamic
# thread-local storage can be wrong, which crashes the leak check; without it, no leak is hidden.
sanitized_python() {
    local runtime
    runtime=$(clang++ -print-file-name="libclang_rt.asan-$(uname -m).so")
    timeout 900 setarch --addr-no-randomize env -u FI_PROVIDER_PATH LD_PRELOAD="$runtime" \
        ASAN_OPTIONS=malloc_context_size=2:intercept_tls_get_addr=0 \
        PYTHONMALLOC=malloc PYTHONPATH="${built:?}/python" \
        LSAN_OPTIONS="print_suppressions=0:suppressions=$PWD/tests/python/leaks.supp" \
        /usr/bin/python3 -B "$@"
}

# mypy finds the installed stubs, and they give the types that the manual does.
installed_stubs() {
    in_venv from-wheel -m mypy --strict --cache-dir "$python_work/mypy" tests/python/typed_use.py
}
