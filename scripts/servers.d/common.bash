# What the servers' files share.
# shellcheck disable=SC2154 # scripts/servers sets dir

# Where the servers that Debian lacks are installed.
tools=${HOTCOUNT_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/hotcount-tools}

# Debian keeps the servers' programs off a user's PATH.
PATH=$PATH:/usr/sbin

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

export_as() { echo "export HOTCOUNT_TEST_$1='$2'"; }

# Takes PROGRAM:PACKAGE or FILE:PACKAGE pairs.
from_debian() {
  local pair missing=() sudo=()
  for pair in "$@"; do
    [[ -e ${pair%:*} ]] || command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  # Debian starts a service as it installs it, unless this policy says no. The subshell scopes the
  # trap that puts back the machine's own policy.
  (
    policy=/usr/sbin/policy-rc.d
    if [[ -e $policy ]]; then
      "${sudo[@]}" mv "$policy" "$policy.saved"
      trap '"${sudo[@]}" mv "$policy.saved" "$policy"' EXIT
    else
      trap '"${sudo[@]}" rm -f "$policy"' EXIT
    fi
    printf '#!/bin/sh\nexit 101\n' | "${sudo[@]}" tee "$policy" >/dev/null
    "${sudo[@]}" chmod 755 "$policy"
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "${missing[@]}"
  ) >&2
}

# Installs the package $2 in $tools/$1, unless its program $3 is there.
from_conda_forge() {
  [[ ! -x $tools/$1/bin/$3 ]] || return 0
  command -v micromamba >/dev/null || die "$2 comes from conda-forge; install micromamba"
  micromamba create -q -y -p "$tools/$1" -c conda-forge "$2" >&2
}

# For the servers that refuse to run as root.
unprivileged() {
  if ((EUID == 0)); then
    (cd / && setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "$@")
  else
    "$@"
  fi
}

make_unprivileged_dir() {
  mkdir "$1"
  ((EUID == 0)) || return 0
  chown nobody "$1"
  unprivileged test -w "$1" || die "the user nobody cannot reach $dir; try mktemp -d"
}

# A link here claims eight ports for the directory that it points to. Without claims, runs side by
# side could pick the ports of a server that is not listening yet, or has crashed.
port_claims=${TMPDIR:-/tmp}/hotcount-ports-$EUID

# Also drops the claims of directories that are gone.
release_ports() { find "$port_claims" \( -lname "$dir" -o -xtype l \) -delete 2>/dev/null || true; }

# The first of $1 free ports in a row, at most eight, below the range that outgoing connections take
# theirs from.
free_ports() {
  local port taken
  mkdir -p "$port_claims"
  [[ -w $port_claims ]] || die "cannot write in $port_claims"
  while :; do
    port=$((20000 + RANDOM % 1500 * 8))
    taken=$(seq "$port" $((port + $1 - 1)) | xargs printf '%04X\n' | paste -sd '|')
    grep -qsE ":($taken) " /proc/net/tcp /proc/net/tcp6 && continue
    ln -sT "$dir" "$port_claims/$port" 2>/dev/null && break
  done
  echo "$port"
}

# A zombie counts as gone: a container may have nothing to reap it.
alive() { [[ $(ps -o stat= -p "$1") == [^Z]* ]]; }
gone() { ! alive "$1"; }

wait_for() {
  local _
  for _ in {1..1200}; do
    "$@" >/dev/null 2>&1 && return
    sleep 0.05
  done
  die "gave up waiting for: $*; the logs are in $dir"
}

# The pid in the file $dir/$1, unless it has since passed to a program other than $2.
recorded() {
  local pid
  pid=$(head -n 1 "$dir/$1" 2>/dev/null) && [[ $pid =~ ^[0-9]+$ ]] && alive "$pid" &&
    [[ $(ps -o comm= -p "$pid") == "$2" ]] && echo "$pid"
}

# Sends the signal $3 to the process that `recorded` finds, and waits for its end.
end_recorded() {
  local pid
  pid=$(recorded "$1" "$2") || return 0
  kill "-$3" "$pid"
  wait_for gone "$pid"
}

# ca.crt, and server.crt and server.key for localhost.
make_certificates() {
  local key=(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes)
  openssl req -x509 "${key[@]}" -days 365 -subj '/CN=hotcount test CA' \
    -keyout "$dir/ca.key" -out "$dir/ca.crt"
  openssl req "${key[@]}" -subj /CN=localhost -keyout "$dir/server.key" |
    openssl x509 -req -days 365 -CA "$dir/ca.crt" -CAkey "$dir/ca.key" -set_serial 1 \
      -extfile <(echo 'subjectAltName=DNS:localhost,IP:127.0.0.1') -out "$dir/server.crt"
  chmod 600 "$dir/server.key"
}
