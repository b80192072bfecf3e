# shellcheck shell=bash
# Makes a bootable guest from one of Debian's kernel packages, without installing it.

# newest_kernel_package SERIES
newest_kernel_package() {
  apt-cache pkgnames "linux-image-$1." | grep -E '[0-9]-amd64$' | sort -V | tail -n 1
}

# release_of KERNEL-DIRECTORY
release_of() {
  ls "$1/lib/modules"
}

# unpack_kernel SERIES DIRECTORY
unpack_kernel() {
  local series=$1 directory=$2 partial=$2.partial package
  package=$(newest_kernel_package "$series") || {
    apt-get update -qq
    package=$(newest_kernel_package "$series")
  } || {
    echo "apt knows no Linux $series for amd64; check its sources" >&2
    return 2
  }
  echo "Unpacking $package"
  rm -rf "$partial"
  mkdir -p "$partial"
  (cd "$partial" && apt-get download -qq "$package")
  dpkg-deb -x "$partial"/*.deb "$partial"
  [[ -d $partial/lib/modules ]] || mv "$partial/usr/lib" "$partial/lib"
  # Without the drivers for real hardware, depmod takes a second rather than a minute.
  find "$partial"/lib/modules/*/kernel/{drivers,sound} -type f -regextype egrep \
    ! -regex '.*/drivers/(virtio|uio|vfio|net/(bonding|ethernet/intel/e1000e?))/.*' \
    ! -regex '.*/drivers/net/[^/]*' -delete
  rm -rf "${partial:?}"/{*.deb,usr}
  depmod -b "$partial" "$(release_of "$partial")"
  mv "$partial" "$directory"
}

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
