# shellcheck shell=bash disable=SC2034 # The scripts use these.
# What the scripts do differently on Debian 12 and on Debian 13.

if grep -qx 'VERSION_CODENAME=bookworm' /etc/os-release; then
  llvm=14
  catch_package=catch2
else
  llvm=19
  catch_package=libcatch2-dev
fi
