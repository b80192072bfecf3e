# shellcheck shell=bash
# What the scripts share. Sourcing this sets $root, $build and $llvm.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
build=$(realpath -m "${BUILD_DIR:-$root/build}")
export BUILD_DIR=$build
# shellcheck source=base/versions/debian.sh
source "$root/base/versions/debian.sh"
export PATH=$PATH:/usr/sbin:/sbin

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# become_root "$@": starts the calling script again with sudo, unless this is root already.
become_root() {
  ((EUID == 0)) || exec sudo --preserve-env "$0" "$@"
}

# Installs those of the named Debian packages that are missing.
install_packages() {
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  # Scripts may run side by side, and apt does not wait for its own locks.
  as_root flock /run/lock/xdp-broker-apt env DEBIAN_FRONTEND=noninteractive sh -c \
    'apt-get update -qq && apt-get install -qq --no-install-recommends "$@" >/dev/null' \
    sh "${missing[@]}" && return 0
  echo "apt needs the main and security suites of Debian 12 or 13" >&2
  return 1
}

has_procfs_tests() {
  [[ $("$build/compat-tests/compat-$1" --list-tests '[procfs]' || true) == *[1-9]*matching* ]]
}

# Puts promtool on the PATH. Installing its package would start a server, so that is only unpacked.
use_promtool() {
  PATH=$PATH:$build/prometheus/usr/bin
  command -v promtool >/dev/null && return 0
  mkdir -p "$build/prometheus"
  as_root apt-get update -qq
  (cd "$build/prometheus" && apt-get download -qq prometheus && dpkg-deb -x ./*.deb . && rm ./*.deb)
}

# Puts a Go that is new enough for compat-tests/clients/go on the PATH. Debian 12's is not, but it
# can download one that is, since Go's toolchains are published as modules.
use_go() {
  local wanted have toolchain
  wanted=$(sed -n 's/^go //p' "$root/compat-tests/clients/go/go.mod")
  command -v go >/dev/null || install_packages golang-go ca-certificates
  have=$(cd / && go env GOVERSION)
  dpkg --compare-versions "${have#go}" lt "$wanted" || return 0

  toolchain=$build/go$wanted
  if [[ ! -x $toolchain/bin/go ]]; then
    local module
    module=golang.org/toolchain@v0.0.1-go$wanted.linux-$(go env GOARCH)
    (cd / && go mod download "$module")
    rm -rf "$toolchain"
    cp -r --no-preserve=mode "$(go env GOMODCACHE)/$module" "$toolchain"
    # A module carries no execute bits, and no go.mod but its own.
    find "$toolchain" -name _go.mod -execdir cp _go.mod go.mod ';'
    chmod -R +x "$toolchain/pkg/tool" "$toolchain/bin"
  fi
  PATH=$toolchain/bin:$PATH
}

install_test_tools() {
  install_packages bash-completion bpftool busybox-static crun dpdk ethtool git iproute2 \
    iputils-ping nftables podman procps python3-pytest runc tcpdump tshark xdp-tests xdp-tools
  use_go
  use_promtool
}
