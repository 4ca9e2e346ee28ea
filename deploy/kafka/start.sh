#!/usr/bin/env bash
# Run one Apache Kafka node (KRaft) on loopback, in the foreground, for development and tests.
#
#   start.sh DIR PORT [KEY=VALUE ...]
#
# DIR keeps the topics across restarts. Clients connect to 127.0.0.1:PORT. The controller listens on
# KAFKA_CONTROLLER_PORT (default PORT + 1). KEY=VALUE pairs are further broker settings.
# Needs Java 17 or later, and Maven on first use, to fetch the jars into the user's cache.
set -euo pipefail

if [[ $# -lt 2 || ! $2 =~ ^[0-9]+$ ]]; then
  echo "usage: $0 DIR PORT [KEY=VALUE ...]" >&2
  exit 2
fi
need() { command -v "$1" >/dev/null || { echo "$0 needs $2: $1 is not on PATH" >&2; exit 1; }; }
need java "Java 17 or later"

mkdir -p -- "$1"
dir=$(cd -- "$1" && pwd)
port=$2
controller=${KAFKA_CONTROLLER_PORT:-$((port + 1))}
shift 2

pom=$(cd -- "$(dirname -- "$0")" && pwd)/pom.xml
jars=${XDG_CACHE_HOME:-$HOME/.cache}/holue/kafka-$(cksum <"$pom" | cut -d' ' -f1)
if [[ ! -d $jars ]]; then
  need mvn Maven
  echo "Fetching Apache Kafka into $jars" >&2
  mvn -B -q -f "$pom" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$jars.$$"
  mv "$jars.$$" "$jars" # only a finished download gets the final name
fi

cd "$dir"
{
  cat <<SETTINGS
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller
log.dirs=data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
SETTINGS
  printf '%s\n' "$@"
} >server.properties

# The optimising compiler would take a core for minutes, from the workers beside it.
jvm=(java -Xmx1g -XX:TieredStopAtLevel=1 -cp "$jars/*")
[[ -s cluster-id ]] || "${jvm[@]}" kafka.tools.StorageTool random-uuid >cluster-id
"${jvm[@]}" kafka.tools.StorageTool format --ignore-formatted \
  --cluster-id="$(cat cluster-id)" --config server.properties
exec "${jvm[@]}" kafka.Kafka server.properties
