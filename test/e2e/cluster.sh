#!/usr/bin/env bash
# A real Kubernetes cluster (etcd, API server, scheduler, controller manager, kubelet,
# containerd, runc) with no Docker and no registry. The kubelet hard-codes /var/lib/kubelet, so each
# node has its own mount, network, PID and cgroup namespaces: it touches nothing outside, and
# killing its PID 1 ends everything. Known to work as root on Debian 12 with cgroup v1.
set -euo pipefail

CLUSTER=${E2E_CLUSTER:-1}
STATE=${TMPDIR:-/tmp}/share-proxy-e2e # state and logs; wiped by `up`
[[ $CLUSTER == 1 ]] || STATE+=-$CLUSTER
self=$(readlink -f "$0")
MODULES=${self%/*}/tools # Go modules that pin the programs which are built here
BUILT=$(awk '$1 == "k8s.io/kubernetes" {print substr($2, 2)}' "$MODULES/kubernetes/go.mod")
K8S=${E2E_K8S:-$BUILT}
TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/share-proxy-lab/$K8S
NODE=${E2E_NODE:-lab} # lab also runs the control plane
API_IP=10.96.0.1 # also the `kubernetes` Service's address, so pods need no kube-proxy
CGROUP_DRIVER=cgroupfs
PATIENCE=90 # seconds
export PATH=$TOOLS/bin:$PATH KUBECONFIG=$STATE/kubeconfig KUBECACHEDIR=$STATE/kube-cache
export CONTAINERD_ADDRESS=/run/containerd/containerd.sock CONTAINERD_NAMESPACE=k8s.io

usage() {
	cat >&2 <<-USAGE
		usage: cluster.sh install        install the programs (Debian, conda-forge and Go modules)
		       cluster.sh check          say why this machine cannot host the cluster, if it cannot
		       cluster.sh bin | state    print the folder of the programs, or of the state and logs
		       cluster.sh version        print the version of Kubernetes
		       cluster.sh up | down      start or stop the cluster
		       cluster.sh down-at-eof    stop it when standard input ends
		       cluster.sh join | leave   add the node to the cluster, or switch it off and wipe it
		       cluster.sh exec CMD...    run CMD on the node (kubectl, ctr and helm are on PATH)
		       cluster.sh stop-kubelet | start-kubelet    containers keep running meanwhile
		       cluster.sh halt           kill the kubelet and every container
		       cluster.sh reboot         kill the kubelet, the runtime and every container, and start again
		E2E_K8S picks the version of Kubernetes, now $K8S. E2E_NODE picks the node: lab, node-2 to node-9, or vm.
		E2E_CLUSTER picks one of several clusters that run at once: 1 to 9.
	USAGE
	exit 2
}

fail() {
	echo "cluster.sh: $*" >&2
	exit 1
}

[[ $CLUSTER == [1-9] ]] || fail "E2E_CLUSTER is $CLUSTER; it must be a number from 1 to 9"

# A node's number gives its address and its pods' subnet. DIR holds its files and logs.
case $NODE in
lab) NUMBER=1 DIR=$STATE NODE_IP=$API_IP ;;
node-[2-9]) NUMBER=${NODE#node-} DIR=$STATE/nodes/$NODE NODE_IP=10.97.0.$NUMBER ;;
vm) NUMBER=10 DIR=$STATE/nodes/$NODE NODE_IP=10.97.0.$NUMBER ;;
*) fail "E2E_NODE is $NODE; it must be lab, vm, or one of node-2 to node-9" ;;
esac
POD_SUBNET=10.244.$((4 * (NUMBER - 1))).0/22

install() {
	if [[ ! -x $TOOLS/bin/kubelet ]]; then
		command -v micromamba >/dev/null || fail "runc, helm and kustomize come from conda-forge; install micromamba first"
		local packages=(runc kustomize kubernetes-helm)
		[[ $K8S == "$BUILT" ]] || packages+=(kubernetes-{server,node,client}="$K8S" etcd)
		micromamba create -y -q -p "$TOOLS" -c conda-forge "${packages[@]}" ||
			fail "cannot install ${packages[*]}; set E2E_K8S to $BUILT or to a version that conda-forge has, such as 1.34.3"
		[[ $K8S != "$BUILT" ]] || build
	fi
	install_debs containerd busybox-static iproute2 containernetworking-plugins openssl procps
}

install_debs() {
	dpkg -s "$@" >/dev/null 2>&1 ||
		{ apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends "$@"; }
}

# conda-forge has no recent Kubernetes, and Debian's containerd has no CDI, so both are built from source.
build() (
	export CGO_ENABLED=0 GOBIN=$TOOLS/built
	local minor=${K8S#1.} stamp="-s -w" package
	for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
		stamp+=" -X $package.gitVersion=v$K8S -X $package.gitMajor=1 -X $package.gitMinor=${minor%.*}"
	done
	go -C "$MODULES/containerd" install -gcflags all=-dwarf=false -tags no_btrfs,no_devmapper,no_zfs -ldflags '-s -w' tool
	go -C "$MODULES/kubernetes" install -gcflags all=-dwarf=false -tags selinux,notest,grpcnotrace -ldflags "$stamp" tool
	mv "$GOBIN/server" "$GOBIN/etcd"
	mv "$GOBIN"/* "$TOOLS/bin/"
)

check() {
	[[ $(uname) == Linux ]] || fail "a kubelet needs Linux; use a Linux machine or VM"
	((EUID == 0)) || fail "a kubelet needs root; run the tests as root"
	local program missing=()
	for program in "$TOOLS"/bin/{etcd,kube-apiserver,kube-scheduler,kube-controller-manager,kubelet,kubectl,runc} \
		containerd ctr busybox ip openssl pgrep unshare nsenter /usr/lib/cni/bridge; do
		command -v "$program" >/dev/null || missing+=("${program##*/}")
	done
	((${#missing[@]} == 0)) || fail "missing programs: ${missing[*]}; run: E2E_K8S=$K8S $self install"
	unshare -m -n -p -u -C -f true || fail "namespaces cannot be made here; use a VM or a privileged container"
}

await() {
	local deadline=$((SECONDS + PATIENCE))
	while ((SECONDS < deadline)); do
		"$@" >/dev/null 2>&1 && return
		sleep 0.1
	done
	fail "gave up waiting for: $* (logs are in $DIR)"
}

daemon() {
	setsid "$@" </dev/null >>"$DIR/$1.log" 2>&1 &
	echo $! >"$DIR/$1.pid"
}

running() { [[ -f $DIR/init.pid ]] && grep -qa _init "/proc/$(<"$DIR/init.pid")/cmdline" 2>/dev/null; }

on_node() {
	running || fail "node $NODE is not running; run: $self up, or join"
	nsenter -t "$(<"$DIR/init.pid")" -m -n -p -u -C --wd="$PWD" "$@"
}

# Each cgroup hierarchy's child of the caller's own cgroup, so the caller's limits still apply.
cgroup_dirs() {
	local _ name path
	while IFS=: read -r _ name path; do
		name=${name#name=}
		[[ -n $name ]] || { [[ -d /sys/fs/cgroup/unified ]] && name=unified; }
		echo "/sys/fs/cgroup/$name${path%/}/share-proxy-e2e-$$"
	done </proc/self/cgroup
}

up() {
	check
	down
	rm -rf "$STATE"
	mkdir -m 700 "$STATE" # it holds the administrator's token and socket
	mkdir "$STATE"/{pki,nodes}
	create
	on_node ip addr add $API_IP/32 dev node0
	on_node "$self" _boot
}

# A veth pair links each further node to the first one's bridge.
join() {
	! running || fail "node $NODE is already running"
	[[ -f $STATE/init.pid ]] || fail "no cluster is running; run: $self up"
	local first
	first=$(<"$STATE/init.pid")
	create
	ip link add "peer$$" netns "$first" type veth peer name uplink netns "$(<"$DIR/init.pid")"
	nsenter -t "$first" -n ip link set "peer$$" master node0 up
	nsenter -t "$first" -n ip route replace "$POD_SUBNET" via "$NODE_IP"
	on_node ip link set uplink master node0 up
	on_node ip route add $API_IP via 10.97.0.1
	on_node ip route add 10.244.0.0/16 via 10.97.0.1
	on_node "$self" _boot-node
}

# The Node object stays, as it does when a machine is switched off.
leave() {
	((NUMBER > 1)) || fail "lab runs the control plane; set E2E_NODE to another node, or run: $self down"
	destroy
	rm -rf "$DIR"
}

down() {
	local node
	for node in "$STATE"/nodes/*; do
		[[ ! -d $node ]] || DIR=$node destroy
	done
	DIR=$STATE destroy
}

# Starts the node's namespaces.
create() {
	mkdir -p "$DIR"/{var-lib,var-log,dev,cni}
	cgroup_dirs >"$DIR/cgroups"
	local dir file
	while read -r dir; do
		mkdir "$dir" || fail "cgroups cannot be made here; use a VM or a privileged container"
		for file in cpuset.cpus cpuset.mems; do
			[[ ! -f $dir/$file || ! -f $dir/../$file ]] || cat "$dir/../$file" >"$dir/$file"
		done
	done <"$DIR/cgroups"
	(
		while read -r dir; do echo $BASHPID >"$dir/cgroup.procs"; done <"$DIR/cgroups"
		exec setsid unshare -m -n -p -u -C -f --kill-child --mount-proc "$self" _init
	) </dev/null >"$DIR/init.log" 2>&1 &
	await test -e "$DIR/mounted"
	pgrep -P $! >"$DIR/init.pid"
}

destroy() {
	local pid dir
	if running; then
		pid=$(<"$DIR/init.pid")
		kill -9 "$pid"
		await test ! -e "/proc/$pid"
	fi
	[[ -f $DIR/cgroups ]] || return 0
	while read -r dir; do [[ ! -d $dir ]] || await find "$dir" -depth -type d -delete; done <"$DIR/cgroups"
	rm -f "$DIR/init.pid" "$DIR/cgroups"
}

# PID 1 of the node.
_init() {
	local mounts target type options dir flag
	mounts=$(awk '$3 ~ /^cgroup/ {print $2, $3, $4}' /proc/self/mounts)
	umount -R /sys
	mount -t sysfs sysfs /sys
	mount -t tmpfs tmpfs /sys/fs/cgroup
	while read -r target type options; do
		mkdir -p "$target" && mount -t "$type" -o "$options" cgroup "$target"
	done <<<"$mounts"
	mount --bind "$DIR/var-lib" /var/lib
	mount --bind "$DIR/var-log" /var/log
	mount -t tmpfs tmpfs /run
	# A copy of /dev, in which tests make up device nodes.
	mount -t tmpfs -o mode=755 tmpfs "$DIR/dev"
	cp -ax /dev/. "$DIR/dev"
	for dir in pts shm; do mount --bind "/dev/$dir" "$DIR/dev/$dir"; done
	mount --rbind "$DIR/dev" /dev
	for dir in /proc/sys/vm /proc/sys/kernel; do mount --bind -o ro "$dir" "$dir"; done
	# The kubelet insists on setting these machine-wide flags: let it write to private copies.
	for flag in kernel/panic kernel/panic_on_oops kernel/keys/root_max{keys,bytes} vm/overcommit_memory vm/panic_on_oom; do
		[[ -f /proc/sys/$flag ]] || continue
		cat "/proc/sys/$flag" >"/run/${flag//\//.}" && mount --bind "/run/${flag//\//.}" "/proc/sys/$flag"
	done
	mount --make-rshared /
	hostname "$NODE"
	ip link set lo up
	# Without an address of its own, a bridge changes it when a node joins.
	ip link add node0 address "02:00:00:00:00:0$NUMBER" type bridge
	ip addr add "10.97.0.$NUMBER/24" dev node0
	ip link set node0 up
	echo 1 >/proc/sys/net/ipv4/ip_forward
	touch "$DIR/mounted"
	while :; do
		sleep 3600 &
		wait $! || :
	done
}

write_credentials() {
	openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=lab -keyout "$STATE/pki/key" -out "$STATE/pki/crt" \
		-addext "subjectAltName=IP:$API_IP" 2>/dev/null
	local token
	token=$(openssl rand -hex 16)
	echo "$token,admin,admin,system:masters" >"$STATE/pki/tokens"
	cat >"$KUBECONFIG" <<-YAML
		---
		{apiVersion: v1, kind: Config, current-context: lab,
		 clusters: [{name: lab, cluster: {server: "https://$API_IP", certificate-authority: $STATE/pki/crt}}],
		 users: [{name: admin, user: {token: "$token"}}],
		 contexts: [{name: lab, context: {cluster: lab, user: admin}}]}
	YAML
}

write_node_configs() {
	# NVIDIA's plugin looks for MIG devices under /proc/driver. As NVIDIA's container runtime does,
	# a hook fills that in, here only for containers that mount the stand-in. It runs in their root.
	local hook='set -e; [ ! -d fake-nvml/driver ] || /bin/mount -n --bind fake-nvml/driver proc/driver'
	# The proxy sees the node's made-up PCI bus, unless a test has made up the whole of its /sys.
	hook+='; if [ -d etc/share-proxy ] && [ -d sys/kernel ] && [ -d /var/lib/made-up-pci ]'
	hook+='; then /bin/mount -n --bind /var/lib/made-up-pci sys/bus/pci/devices; fi'
	ctr oci spec |
		sed "1a \"hooks\": {\"createContainer\": [{\"path\": \"/bin/sh\", \"args\": [\"sh\", \"-c\", \"$hook\"]}]}," \
			>"$DIR/container.json"
	local systemd=false
	[[ $CGROUP_DRIVER != systemd ]] || systemd=true
	# restrict_oom_score_adj and KubeletInUserNamespace let the node run without CAP_SYS_RESOURCE.
	cat >"$DIR/containerd.toml" <<-TOML
		version = 2
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/busybox:e2e"
		restrict_oom_score_adj = true
		disable_apparmor = true
		disable_hugetlb_controller = true
		[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
		runtime_type = "io.containerd.runc.v2"
		base_runtime_spec = "$DIR/container.json"
		options = {SystemdCgroup = $systemd}
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "/usr/lib/cni"
		conf_dir = "$DIR/cni"
		[plugins."io.containerd.internal.v1.opt"]
		path = "$DIR/opt"
	TOML
	cat >"$DIR/cni/10-lab.conflist" <<-JSON
		{"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
		 "ipam": {"type": "host-local", "subnet": "$POD_SUBNET"}}]}
	JSON
	# Every timer keeps its default, because the proxy has to cope with the real ones.
	cat >"$DIR/kubelet.yaml" <<-YAML
		---
		{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration,
		 containerRuntimeEndpoint: "unix://$CONTAINERD_ADDRESS", cgroupDriver: $CGROUP_DRIVER, failCgroupV1: false,
		 featureGates: {KubeletInUserNamespace: true}, makeIPTablesUtilChains: false, resolvConf: "",
		 authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}, authorization: {mode: AlwaysAllow},
		 volumePluginDir: $DIR/volume-plugins,
		 imageGCHighThresholdPercent: 100, evictionHard: {memory.available: 100Mi}, maxPods: 250}
	YAML
}

# It answers ctr before it has recovered its containers. A kubelet that starts in between exits.
start_containerd() {
	local earlier
	touch "$DIR/containerd.log"
	earlier=$(wc -c <"$DIR/containerd.log")
	daemon containerd --config "$DIR/containerd.toml"
	await containerd_booted_after "$earlier"
}

# containerd_booted_after BYTES skips that much of the log.
containerd_booted_after() { grep -q 'containerd successfully booted' < <(tail -c "+$(($1 + 1))" "$DIR/containerd.log"); }

_start-kubelet() {
	daemon kubelet --config "$DIR/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip "$NODE_IP" -v "${E2E_KUBELET_V:-2}"
}

_stop-kubelet() {
	local pid
	pid=$(<"$DIR/kubelet.pid")
	[[ ! -e /proc/$pid ]] || kill -9 "$pid"
	await test ! -e "/proc/$pid"
}

_halt() {
	_stop-kubelet
	await kill_tasks
}

# Succeeds once no container is left to kill.
kill_tasks() {
	local pids
	pids=$(ctr tasks ls | awk 'NR > 1 && $3 != "STOPPED" && $2 > 0 {print $2}') || return
	[[ -n $pids ]] || return 0
	xargs kill -9 <<<"$pids"
	return 1
}

_reboot() {
	local pid
	_halt
	pid=$(<"$DIR/containerd.pid")
	kill -9 "$pid"
	await test ! -e "/proc/$pid"
	rm -f /run/cdi/*
	start_containerd
	_start-kubelet
}

_boot() {
	write_credentials
	daemon etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
	daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $API_IP --secure-port 443 \
		--service-cluster-ip-range 10.96.0.0/24 --endpoint-reconciler-type none --allow-privileged \
		--tls-cert-file "$STATE/pki/crt" --tls-private-key-file "$STATE/pki/key" --token-auth-file "$STATE/pki/tokens" \
		--authorization-mode Node,RBAC --kubelet-preferred-address-types InternalIP \
		--service-account-issuer https://lab --service-account-key-file "$STATE/pki/key" \
		--service-account-signing-key-file "$STATE/pki/key"
	await kubectl get --raw /readyz
	daemon kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
	daemon kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
		--root-ca-file "$STATE/pki/crt" --service-account-private-key-file "$STATE/pki/key" \
		--flex-volume-plugin-dir "$STATE/volume-plugins"
	# The tests run outside the node's network, and reach the API server through this socket.
	daemon kubectl proxy --unix-socket "$STATE/api.sock"
	_boot-node
	await kubectl get serviceaccount default
}

_boot-node() {
	_start-node
	await kubectl wait --for condition=Ready "node/$NODE" --timeout 10s
}

_start-node() {
	write_node_configs
	start_containerd
	_start-kubelet
}

# shellcheck source=vm/node.sh
[[ $NODE != vm ]] || source "${self%/*}/vm/node.sh"

verb=${1:-}
shift || :
case $verb in
install | check | up | down | join | leave) "$verb" ;;
_init | _boot | _boot-node | _start-node | _start-kubelet | _stop-kubelet | _halt | _reboot) "$verb" ;;
start-kubelet | stop-kubelet | halt | reboot) on_node "$self" "_$verb" ;;
down-at-eof) cat >/dev/null && down ;;
exec) on_node "$@" ;;
bin) echo "$TOOLS/bin" ;;
state) echo "$STATE" ;;
version) echo "$K8S" ;;
*) usage ;;
esac
