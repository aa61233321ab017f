# shellcheck shell=bash
# Installing packages and building. Sourced from the top of the checkout.

# Installs what is missing of the Debian packages that a build needs, and of any others named.
require_packages() {
    local package missing=() as_root=()
    set -- g++ meson ninja-build pkg-config libfabric-dev libibverbs-dev librdmacm-dev \
        openmpi-bin libopenmpi-dev "$@"
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian: going on as if these are installed: $*" >&2
        return
    fi
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    echo "Installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Sets up build/NAME.
configure() {
    local name=$1 compiler=clang++ options=(-Dwerror=true -Dauto_features=enabled)
    local sanitized=(-Dbuildtype=debug -Doptimization=1 -Db_lundef=false -Dmpi=disabled)
    case $name in
        demo) compiler=g++ options=(-Dmpi=enabled -Dtests=disabled -Dfabtests=disabled) ;;
        release) compiler=g++ ;;
        debug) compiler=g++ options+=(-Dbuildtype=debug) ;;
        separate) compiler=g++ options+=(-Dbuildtype=debug -Dunity=off) ;;
        asan) options+=("${sanitized[@]}" "-Db_sanitize=address,undefined" -Dpython=enabled
            "-Dcpp_args=-fsanitize-coverage=inline-8bit-counters,pc-table") ;; # for libFuzzer
        tsan) options+=("${sanitized[@]}" -Db_sanitize=thread) ;;
        clang) options+=(-Dbuildtype=debug -Dpython=enabled) ;;
    esac
    # The management library and the weft command are built only where they are tested.
    [[ $name =~ ^(release|asan|clang|separate)$ ]] || options+=(-Dmgmt=disabled)
    [[ $name =~ ^(release|clang|separate)$ ]] || options+=(-Dtools=disabled)
    [[ -f build/$name/build.ninja ]] || CXX=$compiler meson setup "build/$name" "${options[@]}"
}

# build NAME [TARGET...]: waits for anyone else who is building there.
build() {
    mkdir -p build
    { flock 9 && configure "$1" && ninja -C "build/$1" "${@:2}"; } 9>"build/$1.lock"
}
