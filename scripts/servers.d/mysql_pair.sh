# A MySQL source with a read-only replica. `crash` and `restart` act on the source. The further
# actions `catch_up`, `detach` and `promote` are those of postgres_pair.sh.
# shellcheck shell=bash disable=SC2154 # scripts/servers sets dir, and common.bash tools
on_request+=(mysql_pair)

# MySQL's package has no client, so this uses MariaDB's.
mysql_pair_install() {
  mysql_install
  mariadb_install
}

# Takes `primary` or `standby`, and statements.
ask_mysql_pair() {
  local home=$dir/mysql_pair
  MYSQL_PWD=$(<"$home/password") mariadb --no-defaults --batch --skip-column-names --ssl \
    -h 127.0.0.1 -P "$(sed -n 's/^port = //p' "$home/$1/options")" -u hotcount -e "$2"
}

mysql_pair_start() {
  local home=$dir/mysql_pair port password
  local options=("${mysql_only_options[@]}" 'gtid-mode = ON' 'enforce-gtid-consistency = ON')
  port=$(free_ports 2)
  password=$(openssl rand -hex 12)
  configure_mysql mysql_pair/primary "$port" "$password" "${options[@]}" 'server-id = 1'
  configure_mysql mysql_pair/standby $((port + 1)) "$password" "${options[@]}" 'server-id = 2'
  echo "$password" >"$home/password"
  init_mysql mysql_pair/primary
  # A copy is quicker than initialising again. Without auto.cnf, it takes a server UUID of its own.
  cp -a "$home/primary/data" "$home/standby"
  rm "$home/standby/data/auto.cnf"
  mysql_pair_restart
  launch_mysql mysql_pair/standby "$tools/mysql/bin/mysqld"
  ask_mysql_pair standby "SET GLOBAL super_read_only = ON;
    CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = $port, SOURCE_SSL = 1,
      SOURCE_USER = 'hotcount', SOURCE_PASSWORD = '$password', SOURCE_AUTO_POSITION = 1;
    START REPLICA"
  local login=mysql://hotcount:$password@127.0.0.1
  export_as MYSQL_PRIMARY "$login:$port/hotcount?ssl-mode=disabled"
  export_as MYSQL_STANDBY "$login:$((port + 1))/hotcount?ssl-mode=disabled"
}

mysql_pair_crash() { crash_mysql mysql_pair/primary mysqld; }
mysql_pair_restart() { launch_mysql mysql_pair/primary "$tools/mysql/bin/mysqld"; }

mysql_pair_stop() {
  local node
  for node in mysql_pair/{standby,primary}; do end_recorded "$node/pid" mysqld KILL; done
}

mysql_pair_catch_up() {
  local committed
  committed=$(ask_mysql_pair primary 'SELECT @@gtid_executed')
  [[ $(ask_mysql_pair standby "SELECT WAIT_FOR_EXECUTED_GTID_SET('$committed', 60)") == 0 ]] ||
    die "the replica did not catch up; the logs are in $dir"
}

mysql_pair_detach() { ask_mysql_pair standby 'STOP REPLICA'; }
mysql_pair_promote() { ask_mysql_pair standby 'STOP REPLICA; SET GLOBAL read_only = OFF'; }
