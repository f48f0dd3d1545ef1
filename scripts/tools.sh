#!/bin/sh
# Installs the real programs that the tests and the linters use into .tools. It does nothing when they are
# current, and fails if any is still missing.
set -eu
cd "$(dirname "$0")/.."

packages="
docker-compose=5.5.1
etcd=3.4.16
golangci-lint=2.12.2
kubernetes-client=1.34.3
kubernetes-server=1.34.3
opentofu=1.11.5
shellcheck=0.11.0
terraform=1.15.5
terraform-provider-external=2.4.0
terraform-provider-kubernetes=3.1.0
terraform-provider-local=2.9.0
terraform-provider-null=3.3.0
terragrunt=1.0.6
"
# The Kubernetes client inside Garden 0.14.
client_node=1.4.0

conda_current() {
	for package in $packages; do
		set -- .tools/env/conda-meta/"${package%=*}-${package#*=}"-*.json
		[ -f "$1" ] || return 1
	done
}

install_conda() {
	if ! command -v micromamba >/dev/null; then
		echo "micromamba is not installed, so Terraform, OpenTofu and the API server are used only if they are on PATH." >&2
		return 1
	fi
	verb=create
	[ ! -d .tools/env/conda-meta ] || verb=install
	echo "Installing test tools into .tools/env"
	# shellcheck disable=SC2086 # one word per package
	micromamba "$verb" --yes --quiet --prefix "$PWD/.tools/env" --override-channels -c conda-forge $packages
}

node_current() {
	grep -qs "\"version\": \"$client_node\"" .tools/node/node_modules/@kubernetes/client-node/package.json
}

install_node() {
	if ! command -v npm >/dev/null; then
		echo "npm is not installed, so Garden's Kubernetes client is not available to the tests." >&2
		return 1
	fi
	echo "Installing @kubernetes/client-node into .tools/node"
	mkdir -p .tools/node &&
		npm install --prefix .tools/node --no-audit --no-fund --ignore-scripts --save-exact "@kubernetes/client-node@$client_node"
}

status=0
conda_current || install_conda || status=1
node_current || install_node || status=1
exit "$status"
