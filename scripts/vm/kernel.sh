# shellcheck shell=bash
# Makes a bootable guest from one of Debian's kernel packages, without installing it.

# newest_kernel_package SERIES
newest_kernel_package() {
  apt-cache pkgnames "linux-image-$1." | grep -E '[0-9]-amd64$' | sort -V | tail -n 1
}

# use_suite SUITE DIRECTORY: from now on apt knows only that suite of Debian's, by an index in that
# directory. The system's own sources stay as they are.
use_suite() {
  local suite=$1 index mirror
  index=$(realpath -m "$2")
  apt-get update -qq
  # shellcheck disable=SC2016 # apt expands it.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | sort -u | head -n 1)
  mkdir -p "$index"/{lists/partial,cache,parts}
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
    >"$index/sources.list"
  cat >"$index/apt.conf" <<END
Dir::Etc::sourcelist "$index/sources.list";
Dir::Etc::sourceparts "$index/parts";
Dir::State::lists "$index/lists";
Dir::Cache "$index/cache";
END
  export APT_CONFIG=$index/apt.conf
  apt-get update -qq
}

# unpack_qemu DIRECTORY: Debian 12's own is too old to emulate igb, but brings the libraries.
unpack_qemu() (
  local partial=$1.partial file
  rm -rf "$partial"
  use_suite bookworm-backports "$partial/apt"
  echo "Unpacking QEMU from bookworm-backports"
  (cd "$partial" && apt-get download -qq qemu-system-{x86,data} seabios)
  for file in "$partial"/*.deb; do dpkg-deb -x "$file" "$partial"; done
  rm -rf "${partial:?}"/{*.deb,apt}
  mv "$partial" "$1"
)

# release_of KERNEL-DIRECTORY
release_of() {
  ls "$1/lib/modules"
}

# unpack_kernel SERIES DIRECTORY
unpack_kernel() (
  local series=$1 directory=$2 partial=$2.partial package packages file
  rm -rf "$partial"
  mkdir -p "$partial"
  [[ $series == 6.* ]] || use_suite trixie-backports "$partial/apt"
  package=$(newest_kernel_package "$series") || {
    apt-get update -qq
    package=$(newest_kernel_package "$series")
  } || {
    echo "apt knows no Linux $series for amd64; check its sources" >&2
    return 2
  }
  echo "Unpacking $package"
  packages=("$package")
  [[ $series == 6.* ]] || packages=(linux-{base,binary,modules}-"${package#linux-image-}")
  (cd "$partial" && apt-get download -qq "${packages[@]}")
  for file in "$partial"/*.deb; do dpkg-deb -x "$file" "$partial"; done
  [[ -d $partial/lib/modules ]] || mv "$partial/usr/lib" "$partial/lib"
  if [[ ! -d $partial/boot ]]; then
    mkdir "$partial/boot"
    mv "$partial"/lib/modules/*/vmlinuz "$partial/boot/vmlinuz-$series"
  fi
  # Without the drivers for real hardware, depmod takes a second rather than a minute.
  find "$partial"/lib/modules/*/kernel/{drivers,sound} -type f -regextype egrep \
    ! -regex '.*/drivers/(virtio|uio|vfio|dca|i2c/algos|ptp|pps|net/(bonding|ethernet/intel/(e1000e?|igb|igbvf)))/.*' \
    ! -regex '.*/drivers/net/[^/]*' -delete
  rm -rf "${partial:?}"/{*.deb,apt,usr}
  depmod -b "$partial" "$(release_of "$partial")"
  mv "$partial" "$directory"
)

# pack_initramfs KERNEL-DIRECTORY JOB: writes the archive to stdout.
pack_initramfs() {
  local kernel=$1 job=$2 tree module count=10
  tree=$(mktemp -d)
  mkdir "$tree"/{bin,modules}
  cp /bin/busybox "$tree/bin"
  cp "$(dirname "${BASH_SOURCE[0]}")/init" "$tree"
  cp "$job" "$tree/job"
  realpath "$kernel/lib/modules" >"$tree/modules-on-host"
  # Numbered in the order of loading. The guest finds all others through the host's files.
  for module in $(modprobe -d "$kernel" -S "$(release_of "$kernel")" --show-depends -a \
    virtio_pci 9pnet_virtio 9p overlay | awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
    count=$((count + 1))
    xz -dcf "$module" >"$tree/modules/$count.ko"
  done
  (cd "$tree" && find . | busybox cpio -o -H newc 2>/dev/null)
  rm -rf "$tree"
}
