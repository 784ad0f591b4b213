# shellcheck shell=bash
# Installs the programs that the tests and the linters need, unless they are there already. All but
# the system's packages go under target/tools. Source it from the repository's root.

readonly NOMAD_VERSION=1.11.3
readonly TRAEFIK_VERSION=3.7.1
readonly CARGO_DENY_VERSION=0.19.0
readonly TOOLS=$PWD/target/tools

# Each is PROGRAM:PACKAGE.
readonly SYSTEM_PACKAGES=(cc:build-essential python3:python3 ip:iproute2 unshare:util-linux)
readonly DOCKER_PLUGIN_PACKAGES=(rclone:rclone fusermount3:fuse3)
readonly DISK_PACKAGES=(mkfs.ext4:e2fsprogs mkfs.xfs:xfsprogs)
readonly ARTIFACT_PACKAGES=(git:git zip:zip bzip2:bzip2 xz:xz-utils zstd:zstd)
readonly CONTAINER_PACKAGES=(
    runc:runc /usr/lib/cni/bridge:containernetworking-plugins iptables:iptables tini-static:tini
    docker-registry:docker-registry skopeo:skopeo umoci:umoci redis-server:redis-server
)
readonly BROWSER_PACKAGES=(chromium:chromium chromedriver:chromium-driver)
readonly GUEST_PACKAGES=(
    qemu-system-x86_64:qemu-system-x86 busybox:busybox-static cpio:cpio mkfs.ext4:e2fsprogs
)
readonly PACKAGING_PACKAGES=(dpkg-shlibdeps:dpkg-dev systemd-analyze:systemd man:man-db)
# Debian's kernel for virtual machines, which has NVMe and ext4 built in, and loop and overlay as modules.
readonly KERNEL_PACKAGE=linux-image-cloud-amd64

install_test_tools() {
    install_system_packages "${SYSTEM_PACKAGES[@]}"
    ((EUID == 0)) || return 0 # Only tests that need root use the rest.
    install_nomad || without "nomad $NOMAD_VERSION"
    install_system_packages "${DISK_PACKAGES[@]}" "${ARTIFACT_PACKAGES[@]}"
    install_system_packages "${GUEST_PACKAGES[@]}" "${PACKAGING_PACKAGES[@]}"
    install_system_packages "${DOCKER_PLUGIN_PACKAGES[@]}"
    install_system_packages "${CONTAINER_PACKAGES[@]}"
    install_system_packages "${BROWSER_PACKAGES[@]}"
    install_guest_kernel || without "$KERNEL_PACKAGE"
    install_postgres || without postgresql
    install_etcd || without etcd
    install_prometheus || without prometheus
    install_traefik || without "traefik $TRAEFIK_VERSION"
    if [[ -z ${TENTPEG_TEST_PYTHON_NOMAD:-} || -z ${TENTPEG_TEST_PYTHON_OPENAPI:-} ]]; then
        if install_python_tools; then
            export TENTPEG_TEST_PYTHON_NOMAD=${TENTPEG_TEST_PYTHON_NOMAD:-$TOOLS/python/bin/python}
            export TENTPEG_TEST_PYTHON_OPENAPI=${TENTPEG_TEST_PYTHON_OPENAPI:-$TOOLS/python/bin/python}
        else
            without "python-nomad and openapi-spec-validator"
        fi
    fi
}

without() {
    echo "Cannot install $1. What needs it is skipped, or with CI=true fails." >&2
}

install_system_packages() {
    local entry missing=()
    for entry; do
        PATH=$PATH:/usr/sbin:/sbin command -v "${entry%%:*}" >/dev/null || missing+=("${entry#*:}")
    done
    ((${#missing[@]} == 0)) || apt_install "${missing[@]}" || without "${missing[*]}"
}

apt_install() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes)
    command -v apt-get >/dev/null || return
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    "${apt[@]}" update && "${apt[@]}" install --no-install-recommends "$@"
}

# Tentpeg is tested against the real Nomad's command line.
install_nomad() {
    [[ -z ${TENTPEG_TEST_NOMAD:-} ]] || return 0
    is_our_nomad nomad && return
    local nomad=$TOOLS/nomad/bin/nomad
    is_our_nomad "$nomad" || conda_install nomad "$NOMAD_VERSION" || return
    export TENTPEG_TEST_NOMAD=$nomad
}

install_traefik() {
    [[ -z ${TENTPEG_TEST_TRAEFIK:-} ]] || return 0
    local traefik=$TOOLS/traefik/bin/traefik
    [[ -x $traefik ]] || conda_install traefik "$TRAEFIK_VERSION" || return
    export TENTPEG_TEST_TRAEFIK=$traefik
}

install_cargo_deny() {
    [[ -x $TOOLS/cargo-deny/bin/cargo-deny ]] || conda_install cargo-deny "$CARGO_DENY_VERSION"
}

# Takes a package and its version.
conda_install() {
    if ! command -v micromamba >/dev/null; then
        echo "Install micromamba, or name a $1 $2 in TENTPEG_TEST_${1^^}." >&2
        return 1
    fi
    micromamba create --yes --quiet --root-prefix "$TOOLS/mamba" --prefix "$TOOLS/$1" \
        --override-channels --channel conda-forge "$1=$2"
}

# Nomad calls out by default, so here, as in the tests, it gets no network and no host's socket.
is_our_nomad() {
    local version
    # shellcheck disable=SC2016 # The inner shell expands it.
    version=$(CHECKPOINT_DISABLE=1 unshare --net --mount \
        sh -c 'mount -t tmpfs tmpfs /run && exec "$0" version' "$1" 2>/dev/null) &&
        [[ ${version%%$'\n'*} == "Nomad v$NOMAD_VERSION" ]]
}

# With no cluster of its own, the package has no server to start.
install_postgres() {
    [[ -z ${TENTPEG_TEST_POSTGRES_BIN:-} ]] || return 0
    compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null && return
    local setting=/etc/postgresql-common/createcluster.d/tentpeg-tests.conf status=0
    command -v apt-get >/dev/null && mkdir -p "${setting%/*}" || return
    echo 'create_main_cluster = false' >"$setting" && apt_install postgresql || status=$?
    rm -f "$setting"
    return "$status"
}

# The packages are only unpacked: installing the server's would start it as a service.
install_etcd() {
    [[ -z ${TENTPEG_TEST_ETCD:-} ]] || return 0
    command -v etcd >/dev/null && command -v etcdctl >/dev/null && return
    local home=$TOOLS/etcd
    if [[ ! -d $home ]]; then
        apt-get --quiet update && unpack_programs "$home" etcd-server etcd-client || return
    fi
    export TENTPEG_TEST_ETCD=$home/etcd TENTPEG_TEST_ETCDCTL=$home/etcdctl
}

install_prometheus() {
    [[ -z ${TENTPEG_TEST_PROMETHEUS:-} ]] || return 0
    command -v prometheus >/dev/null && command -v promtool >/dev/null && return
    local home=$TOOLS/prometheus
    if [[ ! -d $home ]]; then
        apt-get --quiet update && unpack_programs "$home" prometheus || return
    fi
    export TENTPEG_TEST_PROMETHEUS=$home/prometheus TENTPEG_TEST_PROMTOOL=$home/promtool
}

# Takes a directory to make, and the packages whose programs go in it.
unpack_programs() (
    local work=$1.unpacking package
    rm -rf "$work" && mkdir -p "$work" && cd "$work" &&
        apt-get --quiet --option APT::Sandbox::User=root download "${@:2}" || return
    for package in ./*.deb; do
        dpkg-deb --extract "$package" . || return
    done
    mv usr/bin "$1" && rm -rf "$work"
)

# The package is only unpacked: installing it would change how this machine boots.
install_guest_kernel() {
    [[ -z ${TENTPEG_TEST_KERNEL:-} ]] || return 0
    local kernel=$TOOLS/kernel/vmlinuz
    # A module fits only its own kernel, so the two are always taken together.
    if [[ ! -f $kernel || ! -f ${kernel%/*}/loop.ko || ! -f ${kernel%/*}/overlay.ko ]]; then
        apt-get --quiet update && unpack_kernel "$kernel" || return
    fi
    export TENTPEG_TEST_KERNEL=$kernel
}

unpack_kernel() (
    local work=$1.unpacking package
    package=$(apt-cache depends "$KERNEL_PACKAGE" | awk '$1 == "Depends:" { print $2; exit }') &&
        rm -rf "$work" && mkdir -p "$work" && cd "$work" &&
        apt-get --quiet --option APT::Sandbox::User=root download "$package" &&
        dpkg-deb --fsys-tarfile ./*.deb | tar --extract --wildcards \
            --transform 's,.*/,,' './boot/vmlinuz-*' '*/drivers/block/loop.ko*' '*/overlay.ko*' &&
        { [[ -f loop.ko ]] || unxz loop.ko.xz overlay.ko.xz; } &&
        mv vmlinuz-* "$1" && mv loop.ko overlay.ko "${1%/*}" && rm -rf "$work"
)

install_ui_linters() {
    local home=$TOOLS/ui-lint
    cmp --silent scripts/ui-lint/package-lock.json "$home/installed.json" && return
    install_system_packages npm:npm
    mkdir -p "$home" && cp scripts/ui-lint/package*.json "$home" &&
        npm ci --prefix "$home" --ignore-scripts --no-audit --no-fund --loglevel error &&
        cp scripts/ui-lint/package-lock.json "$home/installed.json"
}

install_python_tools() {
    local venv=$TOOLS/python
    cmp --silent scripts/requirements.txt "$venv/requirements.txt" && return
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv || return
    python3 -m venv --clear "$venv" &&
        "$venv/bin/pip" install --quiet --disable-pip-version-check -r scripts/requirements.txt &&
        cp scripts/requirements.txt "$venv"
}
