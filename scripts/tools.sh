# shellcheck shell=bash
# Sourced by the other scripts: moves to the repository's root and installs tools outside it.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
tools=${SQLHOP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/sqlhop-tools}

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# Puts conda-forge packages first on PATH. Each list gets its own folder, so a changed pin takes effect.
use_conda_forge() {
    local prefix
    prefix=$tools/conda-$(cksum <<<"$*" | cut -d' ' -f1)
    if [[ ! -e $prefix/.complete ]]; then
        rm -rf "$prefix"
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@" >&2
        touch "$prefix/.complete"
    fi
    PATH=$prefix/bin:$PATH
}

# Installs those of the Debian packages that are missing. Where it cannot, it names them and goes on.
use_apt() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    ! dpkg --status "$@" >/dev/null 2>&1 || return 0
    ((EUID == 0)) || as_root=(sudo --non-interactive "${as_root[@]}")
    { "${as_root[@]}" apt-get update -qq &&
        "${as_root[@]}" apt-get install -qq --yes --no-install-recommends "$@"; } >&2 ||
        echo "${0##*/}: could not install $*" >&2
}
