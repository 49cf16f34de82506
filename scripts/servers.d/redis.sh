# Redis.
# shellcheck shell=bash disable=SC2154 # scripts/servers sets dir
servers+=(redis)

redis_install() { from_debian redis-server:redis-server; }

redis_start() {
  local port
  port=$(free_ports 1)
  mkdir "$dir/redis"
  redis-server --bind 127.0.0.1 --port "$port" --dir "$dir/redis" --save '' --daemonize yes \
    --pidfile "$dir/redis/pid" --logfile "$dir/redis/log" </dev/null >&2
  wait_for redis-cli -h 127.0.0.1 -p "$port" ping
  export_as REDIS "127.0.0.1:$port"
}

redis_stop() { end_recorded redis/pid redis-server TERM; }
