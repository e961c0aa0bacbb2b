#!/bin/sh
# Runs a job for one date, and tries again when that could help. For cron:
#
#     30 2 * * *  HEDGEROW=/srv/venv/bin/hedgerow /srv/jobs/nightly.sh /srv/conf/nightly.yaml /var/log/hedgerow
#
# Usage: nightly.sh JOB LOG_FOLDER [DATE [OPTION...]]. It prints only on failure, so cron sends mail only then.
set -u
job=$1
logs=$2
day=${3:-$(date +%F)}
shift $(($# < 3 ? $# : 3)) # leaves the options
mkdir -p "$logs"

for attempt in 1 2 3; do
    "${HEDGEROW:-hedgerow}" run "$job" -p "date=$day" --report "$logs/$day.json" "$@" 2>>"$logs/$day.log"
    code=$?
    case $code in
    0) exit 0 ;;
    4 | 5 | 137) [ "$attempt" = 3 ] || sleep "${RETRY_SECONDS:-300}" ;; # held, a platform failure, or killed
    *) break ;;
    esac
done
echo "hedgerow failed with exit $code for $day:" >&2
tail -n 20 "$logs/$day.log" >&2
exit "$code"
