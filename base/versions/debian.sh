# shellcheck shell=bash disable=SC2034 # The scripts use these.
# What the scripts and the build do differently on Debian 12 and on Debian 13.

codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
if [[ $codename == bookworm ]]; then
  llvm=14
  dpdk_abi=23
  catch_package=catch2
else
  llvm=19
  dpdk_abi=25
  catch_package=libcatch2-dev
fi
