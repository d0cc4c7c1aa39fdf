#!/usr/bin/env bash
# with_ffmpeg.sh MANIFEST OUTPUT PROCESSES: whole videos at 8 fps and 256 px, in one pass each.
# Dropping frames comes before scaling, and round=up takes the frame on screen at each moment.
set -euo pipefail
folder=$(dirname "$1")
mkdir "$2"
tail -n +2 "$1" | cut -d, -f1 | xargs -P"$3" -I{} \
  ffmpeg -nostdin -v error -threads 1 -filter_threads 1 -i "$folder/{}" -an \
  -vf 'fps=8:round=up,crop=ih:ih,scale=256:256:flags=bilinear' \
  -c:v libx264 -preset veryfast -crf 18 -threads 1 "$2/{}"
cd "$2"
tar --remove-files -cf 0.tar -- *.mp4
