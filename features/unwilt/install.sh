#!/bin/sh
# Installs unwilt, and the command that starts it. A dev-container tool runs this once, as root, with the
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

command="$(quote "$prefix/bin/unwilt") up --project $(quote "${PROJECTFOLDER:-.}")"
set -f
for flag in ${UPFLAGS:-}; do
	command="$command $(quote "$flag")"
done

cat >"$prefix/bin/unwilt-start" <<SCRIPT
#!/bin/sh
# Run at each container start, as the remote user, in the workspace folder.
# It never fails, because that would skip the container's other start commands.
$command || echo "unwilt is not running. Mend the cause above, then run: unwilt-start" >&2
SCRIPT
chmod 755 "$prefix/bin/unwilt-start"
