#!/bin/sh
# Usage: install.sh BINARY FOLDER
set -eu

mkdir -p "$2"
# A rename replaces the binary even while the service or a kubectl call is running it.
install -m 755 "$1" "$2/.unwilt.new"
mv -f "$2/.unwilt.new" "$2/unwilt"
echo "Installed $2/unwilt"
case ":$PATH:" in
*":$2:"*) ;;
*) echo "That folder is not on your PATH. Add it: export PATH=\"$2:\$PATH\"" ;;
esac
