# shellcheck shell=bash
# A cross-build for aarch64, and its tests under qemu-user. The emulator keeps this machine's order
# of memory accesses, so it shows nothing about a weaker one.

sysroot=$PWD/build/aarch64-root

# apt gets a state of its own, so that this machine's packages are left alone.
make_sysroot() (
    [[ ! -d $sysroot ]] || exit 0
    state=$(mktemp -d)
    trap 'rm -rf "$state"' EXIT
    mkdir -p "$state/lists/partial" "$state/archives/partial" && touch "$state/status" || exit
    apt=(timeout 600 apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
        -o APT::Sandbox::User=root)
    "${apt[@]}" update && "${apt[@]}" install --yes --download-only --no-install-recommends \
        libfabric-dev libibverbs-dev librdmacm-dev libfmt-dev libcli11-dev catch2 || exit
    for package in "$state"/archives/*.deb; do dpkg --extract "$package" "$state/root" || exit; done
    mv "$state/root" "$sysroot"
)

cross_file() {
    local libraries=("$sysroot"/{,usr/}lib/aarch64-linux-gnu)
    cat <<END
[binaries]
cpp = 'aarch64-linux-gnu-g++'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
[properties]
sys_root = '$sysroot'
pkg_config_libdir = ['${libraries[1]}/pkgconfig', '$sysroot/usr/share/pkgconfig']
[built-in options]
cpp_args = ['-idirafter', '$sysroot/usr/include']
cpp_link_args = ['-L$sysroot/usr/lib', '-Wl,-rpath-link,${libraries[0]}:${libraries[1]}']
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
}

cross_build() {
    if [[ ! -f build/aarch64/build.ninja ]]; then
        cross_file >"$sysroot/cross.ini" || return
        meson setup build/aarch64 --cross-file "$sysroot/cross.ini" -Dwerror=true -Dbuildtype=plain \
            -Db_ndebug=false -Dtests=enabled -Dfabtests=enabled \
            -Dmpi=disabled -Dmgmt=disabled -Dtools=disabled || return
    fi
    ninja -C build/aarch64 "$@" prov/verbs/libweft-fi.so fabtests/weft-fabtests tests/weft-tests
}

# emulated PROGRAM [ARG...]
emulated() {
    FI_LOG_LEVEL=warn FI_LOG_PROV=weft timeout 1800 \
        qemu-aarch64 -L "$sysroot" "${built:?}/$1" "${@:2}"
}

aarch64_steps() {
    use_build "$PWD/build/aarch64"
    step "aarch64: Debian's libraries" make_sysroot || return
    step "aarch64: build" cross_build || return
    # The emulator has no seccomp, and cannot execute a program of its own kind, as each fault does.
    step "aarch64: unit tests" catch_cases emulated tests/weft-tests --filenames-as-tags \
        '~[.]~[#faults_test]~soft0 does RDMA where the kernel forbids*'
    step "aarch64: weft-fabtests" emulated fabtests/weft-fabtests -p weft -s 127.0.0.1 --no-skips \
        --max-size 1048576
}
