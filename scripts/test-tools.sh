# shellcheck shell=bash
# Source this before `cargo test`, and no test skips for want of a tool. It installs DuckDB outside
# the repository, and on Debian or Ubuntu the packet tools.

# shellcheck source=scripts/tools.sh
source "$(dirname "${BASH_SOURCE[0]}")/tools.sh"

[[ -x $tools/duckdb/bin/pip ]] || python3 -m venv "$tools/duckdb"
"$tools/duckdb/bin/pip" install --quiet --disable-pip-version-check duckdb==2.0.1
export SQLHOP_DUCKDB_PYTHON=$tools/duckdb/bin/python

{ have tshark && have tcpdump; } || use_apt tshark tcpdump
