# MongoDB. `mongodb` is a replica set of one member; `mongodb_three` has three, and its `crash` kills
# the primary; `mongodb_tls` has TLS and a password; `mongodb_standalone` is in no replica set.
#
# Further actions of `mongodb`:
#   read_only   the member steps down, and stays a secondary
#   writable    it becomes the primary again
# shellcheck shell=bash disable=SC2154 # scripts/servers sets dir
servers+=(mongodb mongodb_tls)
on_request+=(mongodb_three mongodb_standalone)

mongodb_install() {
  from_conda_forge mongodb mongodb mongod
  "$tools/pymongo/bin/python" -c 'import pymongo' 2>/dev/null && return
  python3 -c 'import ensurepip' 2>/dev/null || from_debian python3-venv:python3-venv
  python3 -m venv "$tools/pymongo" >&2
  "$tools/pymongo/bin/pip" install -q 'pymongo>=4.10,<5' >&2
}

mongodb_admin() { "$tools/pymongo/bin/python" "$scripts/mongodb_admin.py" "$@"; }

# Prepares $dir/$1 for a mongod on the port $2, with any further arguments.
create_mongod() {
  mkdir -p "$dir/$1/data"
  printf '%s\n' --port "${@:2}" >"$dir/$1/arguments"
}

run_mongod() {
  local home=$dir/$1 arguments
  recorded "$1/pid" mongod >/dev/null && return
  mapfile -t arguments <"$home/arguments"
  "$tools/mongodb/bin/mongod" --fork --bind_ip 127.0.0.1 --nounixsocket --dbpath "$home/data" \
    --logpath "$home/log" --logappend --pidfilepath "$home/pid" --wiredTigerCacheSizeGB 1 \
    --setParameter diagnosticDataCollectionEnabled=false "${arguments[@]}" \
    </dev/null >"$home/output" 2>&1 || die "mongod did not start; see $home"
}

# The data is thrown away, so stopping need not be clean either.
kill_mongod() { end_recorded "$1/pid" mongod KILL; }

mongodb_start() {
  local port
  port=$(free_ports 1)
  create_mongod mongodb "$port" --replSet rs0 --oplogSize 256
  run_mongod mongodb
  mongodb_admin initiate "$port"
  export_as MONGODB "mongodb://127.0.0.1:$port/hotcount?replicaSet=rs0"
}

mongodb_crash() { kill_mongod mongodb; }
mongodb_stop() { kill_mongod mongodb; }

mongodb_port() { sed -n 2p "$dir/mongodb/arguments"; }

mongodb_restart() {
  run_mongod mongodb
  mongodb_admin primary "$(mongodb_port)" >/dev/null
}

mongodb_read_only() { mongodb_admin step-down "$(mongodb_port)"; }
mongodb_writable() { mongodb_admin step-up "$(mongodb_port)"; }

mongodb_tls_start() {
  local home=$dir/mongodb_tls port password
  port=$(free_ports 1)
  password=$(openssl rand -hex 12)
  create_mongod mongodb_tls "$port" --replSet rs0 --oplogSize 256 --keyFile "$home/key" \
    --tlsMode allowTLS --tlsCertificateKeyFile "$home/server.pem" --tlsCAFile "$dir/ca.crt" \
    --tlsAllowConnectionsWithoutCertificates
  (
    umask 077
    openssl rand -hex 32 >"$home/key"
    cat "$dir"/server.{crt,key} >"$home/server.pem"
  )
  run_mongod mongodb_tls
  mongodb_admin initiate "$port"
  mongodb_admin add-user "$port" <<<"$password"
  export_as MONGODB_TLS \
    "mongodb://hotcount:$password@127.0.0.1:$port/hotcount?replicaSet=rs0&tls=true&tlsCAFile=$dir/ca.crt"
}

mongodb_tls_install() { mongodb_install; }
mongodb_tls_crash() { kill_mongod mongodb_tls; }
mongodb_tls_restart() { run_mongod mongodb_tls; }
mongodb_tls_stop() { kill_mongod mongodb_tls; }

mongodb_three_start() {
  local first port
  first=$(free_ports 3)
  for port in $(seq "$first" $((first + 2))); do
    create_mongod "mongodb_three/$port" "$port" --replSet rs0 --oplogSize 256
  done
  mongodb_three_restart
  mongodb_admin initiate "$first" $((first + 1)) $((first + 2))
  export_as MONGODB_THREE \
    "mongodb://127.0.0.1:$first,127.0.0.1:$((first + 1)),127.0.0.1:$((first + 2))/hotcount?replicaSet=rs0"
}

mongodb_three_ports() { ls "$dir/mongodb_three"; }
mongodb_three_install() { mongodb_install; }

mongodb_three_crash() {
  local ports primary
  mapfile -t ports < <(mongodb_three_ports)
  primary=$(mongodb_admin primary "${ports[@]}")
  kill_mongod "mongodb_three/$primary"
}

mongodb_three_restart() {
  local port
  for port in $(mongodb_three_ports); do run_mongod "mongodb_three/$port"; done
}

mongodb_three_stop() {
  local port
  for port in $(mongodb_three_ports); do kill_mongod "mongodb_three/$port"; done
}

mongodb_standalone_start() {
  local port
  port=$(free_ports 1)
  create_mongod mongodb_standalone "$port"
  run_mongod mongodb_standalone
  export_as MONGODB_STANDALONE "mongodb://127.0.0.1:$port/hotcount"
}

mongodb_standalone_install() { mongodb_install; }
mongodb_standalone_crash() { kill_mongod mongodb_standalone; }
mongodb_standalone_restart() { run_mongod mongodb_standalone; }
mongodb_standalone_stop() { kill_mongod mongodb_standalone; }
