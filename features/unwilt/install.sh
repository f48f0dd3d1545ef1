#!/bin/sh
# Installs unwilt, and the commands that a container runs. A dev-container tool runs this once, as root, with the
# Feature's options as variables. It downloads nothing: the binaries are beside it.
set -eu

prefix=${UNWILT_PREFIX:-/usr/local}
case $(uname -m) in
x86_64) arch=amd64 ;;
aarch64 | arm64) arch=arm64 ;;
*)
	echo "unwilt: there is no build for $(uname -m)." >&2
	exit 1
	;;
esac

feature=$(dirname "$0")
binary=$feature/bin/unwilt-$arch
if [ ! -f "$binary" ]; then
	echo "unwilt: this copy of the Feature has no bin/unwilt-$arch." >&2
	echo "In a checkout of unwilt, run: make feature PROJECT=path/to/your/project" >&2
	exit 1
fi

umask 022
mkdir -p "$prefix/bin" "$prefix/share/bash-completion/completions" "$prefix/share/zsh/site-functions"
mkdir -p "$prefix/share/licenses/unwilt"
install -m 755 "$binary" "$prefix/bin/unwilt"
install -m 644 "$feature/LICENSE" "$feature/bin/THIRD-PARTY-NOTICES.txt" "$prefix/share/licenses/unwilt/"
"$prefix/bin/unwilt" completion bash >"$prefix/share/bash-completion/completions/unwilt"
"$prefix/bin/unwilt" completion zsh >"$prefix/share/zsh/site-functions/_unwilt"

quote() { printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"; }

unwilt=$(quote "$prefix/bin/unwilt")
project=$(quote "${PROJECTFOLDER:-.}")
command="$unwilt up --project $project"
set -f
for flag in ${UPFLAGS:-}; do
	command="$command $(quote "$flag")"
done

cat >"$prefix/bin/unwilt-prepare" <<SCRIPT
#!/bin/sh
# Run when the container is created, before the project's own commands: they, and the first terminal, may read the
# live kubeconfig before the service has started.
case "\${KUBECONFIG-}:\${UNWILT_KUBECONFIG-}" in
*/.unwilt/kubeconfig*)
	$unwilt kubeconfig --keep-clusters --project $project >/dev/null ||
		echo "There is no live kubeconfig. Mend the cause above, then run: unwilt-prepare" >&2
	;;
esac
SCRIPT

cat >"$prefix/bin/unwilt-start" <<SCRIPT
#!/bin/sh
# Run at each container start, as the remote user, in the workspace folder.
# It never fails, because that would skip the container's other start commands.
$command || echo "unwilt is not running. Mend the cause above, then run: unwilt-start" >&2
[ -e $project/.unwilt/kubeconfig ] || $(quote "$prefix/bin/unwilt-prepare")
SCRIPT
chmod 755 "$prefix/bin/unwilt-prepare" "$prefix/bin/unwilt-start"
