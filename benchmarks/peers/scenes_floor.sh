#!/usr/bin/env bash
# scenes_floor.sh MANIFEST OUTPUT PROCESSES: one decode and clipkiln's x264 encode of each film.
# It looks for no cuts, so its files are named to be left out of the check for agreement.
set -euo pipefail
folder=$(dirname "$1")
mkdir "$2"
tail -n +2 "$1" | cut -d, -f1 | xargs -P"$3" -I{} \
  ffmpeg -nostdin -v error -threads 1 -filter_threads 1 -i "$folder/{}" -an \
  -c:v libx264 -preset veryfast -crf 18 -threads 1 -f mp4 "$2/{}.whole"
