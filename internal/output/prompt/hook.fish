# unwilt's prompt hook, for fish 3.6 and later. It uses only the shell's own commands.
set -g _unwilt_notices @NOTICES@
set -q _unwilt_seen; or set -g _unwilt_seen

function _unwilt_hook --on-event fish_prompt
    set -l dirs $PWD
    while test "$dirs[-1]" != /
        set -a dirs (path dirname -Z -- $dirs[-1] | string split0)
    end
    _unwilt_export $dirs
    for notice in $_unwilt_notices/*
        _unwilt_tell $notice $dirs
    end
end

# Points UNWILT_KUBECONFIG at the nearest live kubeconfig, unless the person has set it.
function _unwilt_export
    test "$UNWILT_KUBECONFIG" = "$_UNWILT_EXPORTED"; or return 0
    for dir in $argv
        if test -f $dir/@LIVE@; and test -O $dir/@LIVE@
            # Garden's config compares it with the project's real path.
            set -l live (path resolve -Z -- $dir | string split0)/@LIVE@
            set -gx UNWILT_KUBECONFIG $live
            set -gx _UNWILT_EXPORTED $live
            return 0
        end
    end
    set -eg UNWILT_KUBECONFIG _UNWILT_EXPORTED
end

# Prints the first item that this terminal has not seen, if the notice is about one of the folders.
function _unwilt_tell --argument-names notice
    # Fish has no clock of its own, but can tell a file's age.
    set -l age (path mtime --relative -- $notice); or return 0
    test $age -lt @LIFE@; and test -f $notice; or return 0
    set -l lines (string split \n <$notice)
    for dir in $argv[2..]
        test $dir -ef "$lines[1]"; or continue
        set -l news
        for line in $lines[3..]
            set -l item (string split --max 1 -- ' ' $line)
            contains -- $item[1] $_unwilt_seen; and continue
            set -a _unwilt_seen $item[1]
            set -a news $item[2]
        end
        set -q news[1]; and printf '%s\n' $news[1]
        return 0
    end
end
