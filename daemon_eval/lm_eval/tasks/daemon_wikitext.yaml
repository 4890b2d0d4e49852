include: _common
task: daemon_wikitext
metadata:
  version: 1.0
