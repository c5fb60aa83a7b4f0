# Sourced by every script here. Whatever a machine lacks is installed under $tools, without root.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=${ZARRPLAN_TOOLS:-$root/.tools}
mkdir -p "$tools/bin"
tools=$(cd "$tools" && pwd)
export PATH=$tools/bin:$PATH

have() { command -v "$1" >/dev/null; }
say() { echo "$*" >&2; }
fail() { say "error: $*"; exit 1; }

# conda_install FOLDER PACKAGE...: a fresh conda-forge environment in FOLDER, or nothing there at all.
conda_install() {
    local folder=$1
    shift
    have micromamba || return 1
    say "Installing $* into $folder"
    rm -rf "$folder"
    micromamba create --quiet --yes --root-prefix "$tools/mamba" --prefix "$folder" \
        --override-channels --channel conda-forge "$@" >&2 || { rm -rf "$folder"; return 1; }
}
