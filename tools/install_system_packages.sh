#!/bin/sh
# Installs those packages of the given lists that are missing.
set -eu

wanted=$(sed 's/#.*//' "$@" | xargs)
if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. If the build fails, install the like of: $wanted" >&2
    exit 0
fi

set --
for package in $wanted; do
    dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null |
        grep -qx installed || set -- "$@" "$package"
done
[ $# -gt 0 ] || exit 0

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "Neither root nor sudo is at hand. Have this run as root, then try again: $*" >&2
        exit 1
    fi
}

echo "Installing system packages: $*"
install="env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet --no-install-recommends"
as_root sh -c "apt-get update --quiet; $install $*"
