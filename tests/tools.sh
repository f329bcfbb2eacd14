# shellcheck shell=bash
# Installs the outside tools that the tests, the linters and the benchmarks use. Source it from the top folder.

CACHE="${FLEETGATE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/fleetgate}"
VENV="$CACHE/venv"
TARGET_DIR="$(realpath -m "${CARGO_TARGET_DIR:-target}")"
export TARGET_DIR
export PATH="$PATH:/usr/sbin"

export AWS_ACCESS_KEY_ID=FAKE-ACCESS-KEY AWS_SECRET_ACCESS_KEY=fake-secret-key
export AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true
unset AWS_PROFILE AWS_SESSION_TOKEN

# Some tests hold both ends of a thousand connections.
ulimit -n "$(ulimit -Hn)" 2>/dev/null || true

# Each argument is COMMAND:DEBIAN_PACKAGE.
install_missing() {
  local pair missing=() as_root=()
  for pair in "$@"; do
    command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  [ "${#missing[@]}" -gt 0 ] || return 0
  if ! command -v apt-get >/dev/null; then
    echo "These programs are needed, and there is no apt-get to install them: ${missing[*]}" >&2
    return 1
  fi
  [ "$(id -u)" -eq 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

install_programs() {
  install_missing cc:build-essential curl:curl chromium:chromium prometheus:prometheus promtool:prometheus \
    java:default-jre-headless npm:npm sqlite3:sqlite3 pg_createcluster:postgresql
}

install_python_tools() {
  cmp -s tests/requirements.txt "$VENV/requirements.txt" && return 0
  install_missing python3:python3
  python3 -c 'import ensurepip' 2>/dev/null || install_missing python3-venv:python3-venv
  python3 -m venv "$VENV"
  "$VENV/bin/pip" install --quiet --requirement tests/requirements.txt
  cp tests/requirements.txt "$VENV/requirements.txt"
}
