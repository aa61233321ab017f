# shellcheck shell=bash
# The tests of the `weft` command and of the installed files, as commands for `step`.

# tool_tests FILE [TEST...]: in network and mount namespaces of its own. Open MPI 5 will not reach
# another host over loopback, so there is also a cable with both of its ends inside.
tool_tests() {
    # shellcheck disable=SC2016  # the inner shell expands these
    WEFT_BUILD=${built:?} PYTHONPATH=$PWD/tests/mgmt timeout 3000 \
        unshare --net --mount --map-root-user bash -c \
        'source tests/programs.sh && own_address=198.51.100.1 raise_interfaces && exec "$@"' \
        bash "tests/tools/$1" "${@:2}"
}

tool_steps() {
    local name
    for name in doctor ports run bench stat install manual compare layers; do
        step "tools: $name" tool_tests "${name}_test.py"
    done
    can_install_conda_mpis || return 0
    for name in mpich openmpi; do with_conda_mpi "$name" "$name=5" run_under_conda_mpi "$name"; done
}

# run_under_conda_mpi NAME
run_under_conda_mpi() {
    WEFT_MPI=${conda_root:?}/$1 step "tools: weft run under $1" tool_tests run_test.py Jobs
}

package_steps() {
    step "packages: Debian's, from a clone" tool_tests packages_test.py -k debian
    step "packages: a Meson subproject" tool_tests packages_test.py -k subproject
    step "packages: weft-validate" tool_tests packages_test.py Validation
}
