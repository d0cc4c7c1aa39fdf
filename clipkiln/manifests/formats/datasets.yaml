# Public datasets, in the order in which they are tried. PublicDataset in tables.py and Layout in
# roles/layout.py say what each key means. Where the files are cut already, times set no span.

kinetics:
  has: [youtube_id, time_start, time_end]
  columns: {path: "{youtube_id}_{time_start:06d}_{time_end:06d}.mp4", start: "", end: ""}
  folders: ["", "{label}", "{split}", "{split}/{label}", videos, "videos/{label}",
    "videos_{split}", "videos_{split}/{label}"]
ssv2:
  has: [id, template]
  or_only: [id]
  columns: {path: "{id}.webm", label: template, caption: label}
  folders: ["", 20bn-something-something-v2, videos]
  replace: {template: {"[": "", "]": ""}}
webvid:
  has: [videoid, name, page_dir]
  columns: {path: "{page_dir}/{videoid}.mp4", caption: name}
koala36m:
  has: [videoID, url, timestamp, caption]
  when: type(timestamp[0]) == 'string'
  columns: {path: "{videoID}.mp4", span: ""}
  note: the files are taken to be the cut clips, so timestamp sets no span.
panda70m:
  has: [videoID, url, timestamp, caption]
  columns: {path: "{videoID}.mp4", span: timestamp}
  lists_follow_spans: true
openvid:
  has: [video, caption, aesthetic_score, motion_score]
open_sora:
  has: [path, text, num_frames]
open_sora_plan:
  has: [path, cap]
  columns: {frame_range: frame_idx}
  prefer: _resize_1080p.mp4
epic_kitchens:
  has: [participant_id, video_id, start_timestamp, stop_timestamp]
  fallback: {path: video_id, start: start_timestamp, end: stop_timestamp, caption: narration}
  folders: ["", videos, "{participant_id}", "{participant_id}/videos"]
internvid:
  has: [YoutubeID, Start_timestamp, End_timestamp]
  fallback: {path: YoutubeID, start: Start_timestamp, end: End_timestamp}
  note: &uncut if the files are cut already, give columns.span an empty value.
video2dataset:
  has: [url, clips]
  when: type(clips[0]) == 'array'
  fallback: {path: url, span: clips}
  note: *uncut
qvhighlights:
  has: [qid, query, vid]
  fallback: {path: vid, caption: query, span: relevant_windows}
vatex:
  has: [videoID, enCap]
  fallback: {caption: enCap}
llava_video:
  has: [video, conversations]
  when: conversations[?from == 'gpt']
  fallback: {caption: "conversations[?from == 'gpt'] | [-1].value"}
didemo:  # Times are the numbers of 5-second chunks, and include the last.
  has: [video, description, times, num_segments]
  fallback:
    path: video
    start: times[0][0] | sum([@, @, @, @, @])
    end: times[0][1] | sum([@, @, @, @, @, `5`])
  note: each span is the first annotator's.
charades:
  has: [id, script, descriptions, actions]
  fallback: {caption: descriptions}
  folders: ["", videos, Charades_v1, Charades_v1_480]
  note: the timed classes in actions stay in extra.
charades_sta:
  lines: '\S+ [0-9.]+ [0-9.]+##.*'
  line: "{id} {start} {end}##{caption}"
  folders: ["", videos, Charades_v1, Charades_v1_480]
youcook2:
  rows: database.annotations
  has: [segment, sentence]
  when: label == null
  fallback: {path: path, span: segment}
  folders: ["", videos, "{subset}/{recipe_type}", "raw_videos/{subset}/{recipe_type}"]
  prefix: v_
tacos:
  rows: "*"
  has: [timestamps, sentences, fps, num_frames]
  when: duration == null
  columns: {span: timestamps, caption: sentences}
  time_unit: frames
ava:
  header: [video_id, second, x1, y1, x2, y2, action_id, person_id]
  has: [x1]
  when: to_number(x1) < to_number(x2) && to_number(x2) <= `1` && to_number(y2) <= `1`
  columns: {label: action_id, start: second, duration: "`1`"}
hmdb51:
  file: '(?P<label>.+)_test_split[123]\.txt'
  lines: '\S+\.\w+\s+[012]'
  line: "{name} {split}"
  columns: {path: "{name}"}
  folders: ["", "{label}", "videos/{label}", "../{label}", "../videos/{label}"]
  replace: {split: {"0": unused, "1": train, "2": test}}
  note: the numbers are splits (1 train, 2 test, 0 unused), and the class is in the file's name.
