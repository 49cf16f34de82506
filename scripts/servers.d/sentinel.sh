# A Redis primary and a replica under three Sentinels, which have a password of their own and short
# timers. In `sentinel_tls` all of them speak TLS. `crash` and `restart` act on the first primary.
#
# Further actions:
#   catch_up      waits until the replica has all that the primary has
#   crash_first   kills the Sentinel that the URL lists first (`sentinel` only)
#   fail_over     SENTINEL FAILOVER, which promotes the replica while the primary lives (likewise)
# shellcheck shell=bash disable=SC2154 # scripts/servers sets dir
on_request+=(sentinel sentinel_tls)

# Only the rights that the manual lists.
sentinel_rights='+sentinel|master +sentinel|get-master-addr-by-name'

# Takes the server's name, and `yes` or `no` for TLS.
start_sentinels() {
  local name=$1 tls=$2 scheme=redis offset=0 certificate='' data password first secret node hosts=()
  [[ $tls == no ]] || scheme=rediss offset=1 certificate=sslrootcert=$dir/ca.crt
  data=$(free_ports 4)
  password=$(openssl rand -hex 12)
  start_redis_pair "$name" "$data" "$password" "$tls"
  first=$(free_ports 6)
  secret=$(openssl rand -hex 12)
  for node in 0 1 2; do
    configure_redis_process "$name/$node" $((first + 2 * node)) \
      "tls-replication $tls" "user finder on >$secret-finder $sentinel_rights" \
      "sentinel monitor counts 127.0.0.1 $((data + offset)) 2" \
      "sentinel auth-pass counts $password" \
      'sentinel down-after-milliseconds counts 2000' 'sentinel failover-timeout counts 4000'
    require_redis_password "$name/$node" "$secret"
    run_redis_node "$name/$node" redis-server --sentinel
    hosts+=("127.0.0.1:$((first + 2 * node + offset))")
  done
  for node in "$name"/{0,1,2}; do
    wait_for redis_node_says "$node" slaves=1,sentinels=3 info sentinel
  done
  local IFS=, login=hotcount_tls:$password
  local query="sentinel_username=finder&sentinel_password=$secret-finder"
  query+=${certificate:+&$certificate}
  export_as "${name^^}" "$scheme+sentinel://$login@${hosts[*]}/counts?$query"
  export_as "${name^^}_STANDBY" \
    "$scheme://$login@127.0.0.1:$((data + 2 + offset))${certificate:+?$certificate}"
}

sentinel_install() { redis_install; }
sentinel_start() { start_sentinels sentinel no; }
sentinel_crash() { end_recorded sentinel/primary/pid redis-server KILL; }
sentinel_restart() { run_redis_node sentinel/primary redis-server; }
sentinel_stop() { kill_redis_nodes sentinel; }
sentinel_catch_up() { catch_up_redis_pair sentinel; }
sentinel_crash_first() { end_recorded sentinel/0/pid redis-server KILL; }

# A Sentinel refuses until it has heard from the replica.
sentinel_fail_over() { wait_for ask_redis_node sentinel/2 sentinel failover counts; }

sentinel_tls_install() { redis_install; }
sentinel_tls_start() { start_sentinels sentinel_tls yes; }
sentinel_tls_crash() { end_recorded sentinel_tls/primary/pid redis-server KILL; }
sentinel_tls_restart() { run_redis_node sentinel_tls/primary redis-server; }
sentinel_tls_stop() { kill_redis_nodes sentinel_tls; }
sentinel_tls_catch_up() { catch_up_redis_pair sentinel_tls; }
