# A nightly ranking. After `make demo`, try it on the demo's files:
#
#     .venv/bin/hedgerow run conf/nightly.yaml -p date=2026-01-01
params:
  date: null                # null: must be given
  data: ../hedgerow-demo    # paths are relative to this file
input:
  path: ${data}/candidates/date=${date}
  group: user_id
  item: item_id
models:
  click: ${data}/models/click.txt
  like: ${data}/models/like.txt
score: (click + 2 * like) / (1 + age_hours / 48)
top_k: 50
output:
  path: ${data}/nightly/date=${date}
  keep: [topic]
checks:
  min_users: 1000
  max_unseen_share: 0.01
