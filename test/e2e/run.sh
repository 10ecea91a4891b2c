#!/usr/bin/env bash
# Runs the end-to-end tests, or those that the file LIST names. With E2E_CLUSTERS=2, two clusters
# share them: each takes the next test when it is free.
set -euo pipefail

clusters=${E2E_CLUSTERS:-1}
if (($# > 1)) || [[ ! $clusters =~ ^[1-9]$ ]]; then
	echo "usage: [E2E_CLUSTERS=1..9] test/e2e/run.sh [LIST]" >&2
	exit 2
fi
list=${1:+$(realpath -e "$1")}
cd "$(dirname "$0")"
./cluster.sh check
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

go test -c -vet=off -o "$work/e2e.test" .
all=$("$work/e2e.test" -test.list '^Test')
tests=$all
if [[ -n $list ]]; then
	tests=$(awk 'NF && !/^#/ {print $1}' "$list")
	if [[ -z $tests ]]; then
		echo "run.sh: $list names no test" >&2
		exit 1
	fi
	if stale=$(grep -vxF "$all" <<<"$tests"); then
		printf 'run.sh: %s names tests that do not exist; correct or remove these lines:\n%s\n' "$list" "$stale" >&2
		exit 1
	fi
fi
"$work/e2e.test" -build

mkdir "$work/queue"
(cd "$work/queue" && xargs touch <<<"$tests")
runs=()
for number in $(seq "$clusters"); do
	(E2E_CLUSTER=$number "$work/e2e.test" -test.v -test.timeout 45m -queue "$work/queue" 2>&1 | sed -u "s/^/[$number] /") &
	runs+=($!)
done
# A script's background jobs ignore Ctrl-C. A cluster ends with its tests.
trap 'pkill -P "$(IFS=, && echo "${runs[*]}")"' INT TERM
status=0
for run in "${runs[@]}"; do wait "$run" || status=1; done
exit $status
