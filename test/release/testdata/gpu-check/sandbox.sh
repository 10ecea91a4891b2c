#!/bin/sh
# Runs a command on a make-believe machine, in user and mount namespaces that the caller has made.
# The directory MACHINE supplies its /var/lib, /proc/driver and /sys/fs/cgroup, so the real ones are out of reach.
set -eu
machine=$1 namespaces=$2
shift 2

mount -n --bind "$machine/var-lib" /var/lib
mount -n --bind "$machine/proc-driver" /proc/driver
mount -n --bind "$machine/cgroup" /sys/fs/cgroup
# The caller may name a directory from which no program runs, and one that cannot be written.
[ -z "${NOEXEC_DIR:-}" ] || mount -n --bind -o noexec "$NOEXEC_DIR" "$NOEXEC_DIR"
[ -z "${READ_ONLY_DIR:-}" ] || mount -n --bind -o ro "$READ_ONLY_DIR" "$READ_ONLY_DIR"
# The working directory would otherwise stay on the mount below.
cd "$(pwd)"
# As under systemd: a careless mount in an inner namespace would show up here.
mount -n --make-rshared /
case $namespaces in
root) "$@" ;;
user) unshare --map-user=1000 --map-group=1000 "$@" ;;
none)
	# These limits belong to this user namespace alone.
	echo 0 >/proc/sys/user/max_mnt_namespaces
	echo 0 >/proc/sys/user/max_user_namespaces
	"$@"
	;;
esac && status=0 || status=$?
if grep -q ' /var/lib/kubelet' /proc/self/mounts; then
	echo "FAIL  sandbox: a mount has escaped its namespace"
fi
exit "$status"
