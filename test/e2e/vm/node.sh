# shellcheck shell=bash
# cluster.sh reads this for E2E_NODE=vm. It replaces the functions that make and enter a node's namespaces
# with ones for a virtual machine. QEMU runs on the first node, so it ends with the cluster, and its only
# network is that node's bridge.

VM=${self%/*}/vm
KERNEL=${TOOLS%/*}/vmlinuz-$(cat "$VM"/kernel/{build.sh,options,fakegpu.c} | sha256sum | cut -c 1-12)
SHELL_PORT=7000
CGROUP_DRIVER=systemd
PATIENCE=600

install() {
	E2E_NODE=lab "$self" install
	install_debs qemu-system-x86 cpio systemd dbus
	[[ ! -f $KERNEL ]] || return 0
	install_debs make gcc flex bison bc libelf-dev xz-utils
	"$VM/kernel/build.sh" "$KERNEL"
}

check() {
	[[ $K8S == "$BUILT" ]] || fail "the virtual machine needs the containerd that comes with $BUILT; unset E2E_K8S"
	[[ $(uname -m) == x86_64 ]] || fail "the virtual machine runs this machine's programs, and is made for x86-64"
	[[ -f $KERNEL ]] && command -v qemu-system-x86_64 >/dev/null ||
		fail "the virtual machine is not installed; run: E2E_NODE=vm $self install"
}

on_lab() { E2E_NODE=lab "$self" exec "$@"; }

running() { [[ -f $DIR/qemu-system-x86_64.pid ]]; }

join() {
	check
	! running || fail "node $NODE is already running"
	mkdir -p "$DIR"/{var-lib/fake-nvml,cni}
	write_initrd
	on_lab env E2E_NODE=vm "$self" _init
	await on_node true
	on_node "$self" _start-node
	await on_lab kubectl wait --for condition=Ready "node/$NODE" --timeout 10s
}

leave() {
	! running || on_lab kill -9 "$(<"$DIR/qemu-system-x86_64.pid")"
	on_lab ip link delete vm0
	rm -rf "$DIR"
}

# The host's folders that the machine sees: a tag, the options of the mount, and the path.
shares() {
	echo "usr ro,cache=loose /usr"
	echo "tools ro,cache=loose $TOOLS"
	echo "scripts ro,cache=loose ${self%/*}"
	echo "state rw $STATE"
}

write_initrd() {
	local root=$DIR/initrd.d
	mkdir -p "$root"/{bin,new,etc}
	cp "$(command -v busybox)" "$root/bin/"
	cp -a /etc/alternatives "$root/etc/"
	cp "$VM/init" "$root/"
	shares >"$root/shares"
	printf '%s=%q\n' DIR "$DIR" NODE_IP "$NODE_IP" API_IP $API_IP SHELL_PORT $SHELL_PORT >"$root/settings"
	(cd "$root" && find . | cpio -o -H newc --quiet) >"$DIR/initrd"
	rm -r "$root"
}

# This runs on the first node. The machine is emulated, since few CI runners have KVM. It has one CPU:
# on a busy host, two would spend most of their time waiting for each other. Its timers are coarse, since Go's
# programs would otherwise raise a thousand interrupts a second.
_init() {
	local tag options path access folders=()
	while read -r tag options path; do
		access=
		[[ $options == rw ]] || access=,readonly=on
		folders+=(-virtfs "local,path=${path//,/,,},mount_tag=$tag,security_model=none,multidevs=remap$access")
	done < <(shares)
	ip tuntap add vm0 mode tap
	ip link set vm0 master node0 up
	ip route replace "$POD_SUBNET" via "$NODE_IP"
	daemon qemu-system-x86_64 -accel tcg -cpu Nehalem -smp 1 -m 4096 -nodefaults -display none -serial stdio -no-reboot \
		-nic tap,ifname=vm0,script=no,downscript=no,model=virtio-net-pci "${folders[@]}" \
		-kernel "$KERNEL" -initrd "$DIR/initrd" -append "console=ttyS0 quiet panic=-1 highres=off systemd.show_status=0"
}

# The machine's shell answers with the exit status. The output goes through the shared folder.
on_node() {
	running || fail "node $NODE is not running; run: E2E_NODE=vm $self join"
	# kubectl needs only the API server, and takes seconds to start under emulation.
	if [[ $1 == kubectl ]]; then
		on_lab "$@"
		return
	fi
	local out line status
	out=$(mktemp -p "$DIR")
	printf -v line '%q ' env PATH="$TOOLS/bin:/usr/sbin:/usr/bin" XDG_CACHE_HOME="${TOOLS%/*/*}" TMPDIR="${STATE%/*}" \
		CONTAINERD_NAMESPACE=$CONTAINERD_NAMESPACE E2E_NODE=vm E2E_CLUSTER="$CLUSTER" E2E_KUBELET_V="${E2E_KUBELET_V:-}" "$@"
	line+="</dev/null >${out@Q} 2>${out@Q}.err; echo \$?; exit"
	status=$(on_lab bash -c 'exec 3<>"/dev/tcp/$0" && echo "$1" >&3 && head -n 1 <&3' "$NODE_IP/$SHELL_PORT" "$line") || :
	cat "$out"
	[[ ! -f $out.err ]] || cat "$out.err" >&2
	rm -f "$out" "$out.err"
	return "${status:-255}"
}
