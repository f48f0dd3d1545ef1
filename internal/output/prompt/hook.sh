# unwilt's prompt hook, for bash and zsh. It uses only the shell's own commands.
# shellcheck shell=bash
_unwilt_notices=@NOTICES@
# For a bash that has no EPOCHSECONDS.
_unwilt_started=@NOW@
_unwilt_started=$((_unwilt_started - ${SECONDS%.*}))
_unwilt_seen=${_unwilt_seen-}

_unwilt_hook() {
	local result=$?
	_unwilt_export
	_unwilt_tell
	return "$result"
}

# Points UNWILT_KUBECONFIG at the nearest live kubeconfig, unless the person has set it.
_unwilt_export() {
	[ "${UNWILT_KUBECONFIG-}" = "${_UNWILT_EXPORTED-}" ] || return 0
	local dir="${PWD%/}"
	until [ -f "$dir/@LIVE@" ] && [ -O "$dir/@LIVE@" ]; do
		if [ "$dir" = "${dir%/*}" ]; then
			unset UNWILT_KUBECONFIG _UNWILT_EXPORTED
			return 0
		fi
		dir=${dir%/*}
	done
	if [ "$dir/@LIVE@" -ef "${_UNWILT_EXPORTED-}" ]; then return 0; fi
	_unwilt_resolve
	export UNWILT_KUBECONFIG="$dir/@LIVE@" _UNWILT_EXPORTED="$dir/@LIVE@"
}

# Takes the symlinks out of the caller's dir: Garden's config compares it with the project's real path.
_unwilt_resolve() {
	local back=$PWD OLDPWD
	if [ -n "${ZSH_VERSION-}" ]; then
		eval 'dir=${dir:+${dir:P}}'
	elif [ . -ef "$back" ] && builtin cd -P -- "$dir/" 2>/dev/null; then
		dir=${PWD%/}
		builtin cd -- "$back" || return 0
	fi
}

# Reads the notice of each project that the working folder is in.
_unwilt_tell() {
	local notice project dir strict=
	local -a notices
	if [ -n "${ZSH_VERSION-}" ]; then
		emulate -L zsh -o null_glob
	elif shopt -q failglob; then
		strict=1
		shopt -u failglob
	fi
	notices=("" "$_unwilt_notices"/*)
	[ -z "$strict" ] || shopt -s failglob
	for notice in "${notices[@]}"; do
		[ -f "$notice" ] || continue
		{
			IFS= read -r project
			dir=${PWD%/}
			until [ "$dir/" -ef "$project" ] || [ "$dir" = "${dir%/*}" ]; do dir=${dir%/*}; done
			if [ "$dir/" -ef "$project" ]; then _unwilt_read; fi
		} 2>/dev/null <"$notice"
	done
}

# Prints the first item that this terminal has not seen, and takes them all as seen.
_unwilt_read() {
	local expiry id text news=
	IFS= read -r expiry
	case $expiry in '' | *[!0-9]*) return 0 ;; esac
	[ "${EPOCHSECONDS:-$((_unwilt_started + SECONDS))}" -lt "$expiry" ] || return 0
	while IFS=' ' read -r id text; do
		case $_unwilt_seen in *" $id "*) continue ;; esac
		_unwilt_seen="$_unwilt_seen $id "
		news=${news:-$text}
	done
	[ -z "$news" ] || printf '%s\n' "$news"
}
