#!/usr/bin/env bash
# Builds the virtual machine's kernel into the file $1. Debian's own kernels leave dmem out, so this is a small
# one from Debian's source, with the stand-in driver in it.
set -euo pipefail

VERSION=7.3
SUITE=trixie-backports
here=$(dirname "$(readlink -f "$0")")
target=$(readlink -m "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# These lists of packages are private, so the machine's own stay as they are.
mkdir -p lists/partial none
mirror=$(apt-get indextargets --format '$(REPO_URI)' | awk '!/security/ && !found++')
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $SUITE main" >sources.list
apt=(apt-get -q -o Dir::Etc::sourcelist="$work/sources.list" -o Dir::Etc::sourceparts="$work/none"
	-o Dir::State::lists="$work/lists" -o Dir::Cache="$work")
"${apt[@]}" update
if ! "${apt[@]}" download linux-source-$VERSION; then
	echo "build.sh: cannot get linux-source-$VERSION from $SUITE; if Debian has dropped it, raise VERSION in $0" >&2
	exit 1
fi
dpkg-deb -x linux-source-*.deb .
tar -xf usr/src/linux-source-$VERSION.tar.xz
cd linux-source-$VERSION

cp "$here/fakegpu.c" drivers/misc/
echo 'obj-y += fakegpu.o' >>drivers/misc/Makefile
make -s tinyconfig
for option in $(<"$here/options"); do scripts/config -e "$option"; done
for option in IPV6 WIRELESS ETHERNET WLAN KERNEL_XZ UNWINDER_GUESS SLUB_TINY ETHTOOL_NETLINK; do scripts/config -d "$option"; done
scripts/config -e KERNEL_GZIP --set-val NR_CPUS 2
make -s olddefconfig
make -s -j"$(nproc)" bzImage
install -D -m 644 arch/x86/boot/bzImage "$target.part"
mv "$target.part" "$target"
