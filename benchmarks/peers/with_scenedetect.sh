#!/usr/bin/env bash
# with_scenedetect.sh PYTHON MANIFEST OUTPUT PROCESSES: one H.264 clip for each scene.
# The encoder has clipkiln's settings. With a process for each core, one thread each is fastest.
set -euo pipefail
folder=$(dirname "$2")
tail -n +2 "$2" | cut -d, -f1 | xargs -P"$4" -I{} \
  "$1" -m scenedetect -q -i "$folder/{}" split-video -o "$3" \
  -a '-map 0:v:0 -c:v libx264 -preset veryfast -crf 18 -threads 1'
