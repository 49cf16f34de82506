# ClickHouse's embedded engine, chdb, behind an HTTP front: it cannot listen by itself.
#
# Further actions:
#   read_only   hotcount's table in the database `hotcount` refuses inserts
#   writable    it takes them again
# shellcheck shell=bash disable=SC2154 # scripts/servers sets dir, scripts and tools
servers+=(clickhouse)

clickhouse_install() {
  local pins=(chdb==4.5.1 chdb-core==26.11.1 mypy==2.5.0 ruff==0.17.8)
  from_debian curl:curl
  if [[ ! -x $tools/chdb/bin/pip ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || from_debian python3-venv:python3-venv
    python3 -m venv "$tools/chdb"
  fi
  "$tools/chdb/bin/pip" install -q --disable-pip-version-check "${pins[@]}" >&2
}

clickhouse_start() {
  local port password
  port=$(free_ports 2)
  password=$(openssl rand -hex 12)
  mkdir "$dir/clickhouse"
  echo "$port" >"$dir/clickhouse/port"
  echo "$password" >"$dir/clickhouse/password"
  clickhouse_restart
  export_as CLICKHOUSE "clickhouse://127.0.0.1:$port/hotcount"
  export_as CLICKHOUSE_TLS \
    "clickhouses://hotcount_tls:$password@127.0.0.1:$((port + 1))/hotcount?sslrootcert=$dir/ca.crt"
}

clickhouse_crash() {
  recorded clickhouse/pid python >/dev/null || die "ClickHouse is not running in $dir"
  end_recorded clickhouse/pid python KILL
}

clickhouse_restart() {
  recorded clickhouse/pid python >/dev/null && return
  rm -f "$dir/clickhouse/pid"
  setsid -f "$tools/chdb/bin/python" "$scripts/clickhouse_front.py" "$dir/clickhouse" \
    "$dir/server.crt" "$dir/server.key" </dev/null >>"$dir/clickhouse/log" 2>&1
  # The front writes it once it listens.
  wait_for recorded clickhouse/pid python
}

clickhouse_stop() { end_recorded clickhouse/pid python KILL; }

set_clickhouse_table_readonly() {
  curl -sS --fail-with-body --noproxy '*' "http://127.0.0.1:$(<"$dir/clickhouse/port")" \
    --data-binary "ALTER TABLE hotcount.hotcount_counters MODIFY SETTING table_readonly = $1" >&2
}

clickhouse_read_only() { set_clickhouse_table_readonly 1; }
clickhouse_writable() { set_clickhouse_table_readonly 0; }
