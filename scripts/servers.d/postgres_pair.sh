# A PostgreSQL primary with a streaming standby. `crash` and `restart` act on the primary.
#
# Further actions:
#   catch_up      waits until the standby has replayed all that the primary has committed
#   detach        the standby receives nothing more, and so lags
#   attach        it receives again
#   synchronous   from now on, a commit waits for the standby
#   promote       the standby becomes a primary
# shellcheck shell=bash disable=SC2154 # scripts/servers sets dir
on_request+=(postgres_pair)

postgres_pair_install() { postgres_install; }

# Takes `primary` or `standby`.
postgres_pair_port() {
  sed -n 's/^port = //p' "$dir/postgres_pair/$1/data/postgresql.conf" | tail -n 1
}

# Takes `primary` or `standby`, and a statement.
ask_postgres_pair() {
  psql -qXAt -v ON_ERROR_STOP=1 -h 127.0.0.1 -p "$(postgres_pair_port "$1")" -U postgres -c "$2"
}

postgres_pair_confirms() { [[ $(ask_postgres_pair "$@") == t ]]; }

# Takes `primary` or `standby`, a setting, and its value.
set_in_postgres_pair() {
  ask_postgres_pair "$1" "ALTER SYSTEM SET $2 = '$3'"
  ask_postgres_pair "$1" 'SELECT pg_reload_conf()' >/dev/null
}

postgres_pair_start() {
  local home=$dir/postgres_pair port node
  port=$(free_ports 2)
  for node in "$home" "$home"/{primary,standby}; do make_unprivileged_dir "$node"; done
  init_postgres postgres_pair/primary "$port"
  printf '%s\n' 'wal_keep_size = 256MB' 'wal_retrieve_retry_interval = 100ms' \
    >>"$home/primary/data/postgresql.conf"
  postgres_pair_restart
  unprivileged pg_basebackup -h 127.0.0.1 -p "$port" -U postgres -D "$home/standby/data" \
    --checkpoint fast --no-sync --no-manifest --write-recovery-conf >&2
  echo "port = $((port + 1))" >>"$home/standby/data/postgresql.conf"
  run_postgres postgres_pair/standby
  export_as POSTGRES_PRIMARY "postgres://postgres@127.0.0.1:$port/postgres?sslmode=disable"
  export_as POSTGRES_STANDBY "postgres://postgres@127.0.0.1:$((port + 1))/postgres?sslmode=disable"
}

postgres_pair_crash() { crash_postgres postgres_pair/primary; }
postgres_pair_restart() { run_postgres postgres_pair/primary; }

# The data is thrown away, and a clean shutdown would wait for the standby.
postgres_pair_stop() {
  local node
  for node in postgres_pair/{standby,primary}; do
    end_recorded "$node/data/postmaster.pid" postgres QUIT
  done
}

postgres_pair_catch_up() {
  local position
  position=$(ask_postgres_pair primary 'SELECT pg_current_wal_flush_lsn()')
  wait_for postgres_pair_confirms standby "SELECT pg_last_wal_replay_lsn() >= '$position'"
}

postgres_pair_detach() {
  set_in_postgres_pair standby primary_conninfo ''
  wait_for postgres_pair_confirms primary 'SELECT count(*) = 0 FROM pg_stat_replication'
}

postgres_pair_attach() {
  set_in_postgres_pair standby primary_conninfo \
    "host=127.0.0.1 port=$(postgres_pair_port primary) user=postgres"
}

postgres_pair_synchronous() {
  set_in_postgres_pair primary synchronous_standby_names '*'
  wait_for postgres_pair_confirms primary "SELECT sync_state = 'sync' FROM pg_stat_replication"
}

postgres_pair_promote() {
  postgres_pair_confirms standby 'SELECT pg_promote()' || die "the standby was not promoted"
}
