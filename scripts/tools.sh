#!/bin/sh
# Installs the real programs that the tests, the linters and `make dist` use into .tools. It does nothing
# when they are current, and fails if any is still missing. With the argument `cloud`, it adds the large tools of
# `make test-cloud`.
set -eu
cd "$(dirname "$0")/.."

packages="
actionlint=1.7.12
awscli=2.36.47
docker-compose=5.5.1
etcd=3.4.16
fish=4.6.0
golangci-lint=2.12.2
goreleaser=2.11.2
k9s=0.50.18
kubernetes-client=1.34.3
kubernetes-helm=4.2.0
kubernetes-server=1.34.3
opentofu=1.11.5
shellcheck=0.11.0
syft=1.44.0
terraform=1.15.5
terraform-provider-external=2.4.0
terraform-provider-google=7.33.0
terraform-provider-kubernetes=3.1.0
terraform-provider-local=2.9.0
terraform-provider-null=3.3.0
terragrunt=1.0.6
zsh=5.9
"
# These take about 3 GB, and have a prefix of their own.
cloud_packages="
google-cloud-sdk=588.0.0
terraform-provider-aws=6.46.0
terraform-provider-vault=5.9.0
vault=2.0.1
"
# The Dev Container CLI, in its last version for Node.js 20, the Kubernetes client inside Garden 0.14, and an issuer.
node_packages="
@devcontainers/cli@0.91.0
@kubernetes/client-node@1.4.0
oidc-provider@8.8.1
"

# conda_current PREFIX PACKAGES
conda_current() {
	prefix=$1
	for package in $2; do
		set -- "$prefix/conda-meta/${package%=*}-${package#*=}"-*.json
		[ -f "$1" ] || return 1
	done
}

# install_conda PREFIX PACKAGES
install_conda() {
	if ! command -v micromamba >/dev/null; then
		echo "micromamba is not installed, so Terraform and the other tools are used only if they are on PATH." >&2
		return 1
	fi
	verb=create
	[ ! -d "$1/conda-meta" ] || verb=install
	echo "Installing test tools into $1"
	# Compiling all of the AWS CLI's Python takes longer than compiling the little that the tests import.
	# shellcheck disable=SC2086 # one word per package
	micromamba "$verb" --yes --quiet --no-pyc --prefix "$PWD/$1" --override-channels -c conda-forge $2
}

node_current() {
	for package in $node_packages; do
		grep -qs "\"version\": \"${package##*@}\"" ".tools/node/node_modules/${package%@*}/package.json" || return 1
	done
}

install_node() {
	if ! command -v npm >/dev/null; then
		echo "npm is not installed, so the tests lack Garden's Kubernetes client, an issuer and the Dev Container CLI." >&2
		return 1
	fi
	echo "Installing test tools into .tools/node"
	# shellcheck disable=SC2086 # one word per package
	mkdir -p .tools/node &&
		npm install --prefix .tools/node --no-audit --no-fund --ignore-scripts --save-exact $node_packages
}

status=0
conda_current .tools/env "$packages" || install_conda .tools/env "$packages" || status=1
if [ "${1-}" = cloud ]; then
	conda_current .tools/cloud "$cloud_packages" || install_conda .tools/cloud "$cloud_packages" || status=1
fi
node_current || install_node || status=1
exit "$status"
