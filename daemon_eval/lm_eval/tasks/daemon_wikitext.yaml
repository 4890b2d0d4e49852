include: _common
task: daemon_wikitext
metadata:
  version: 3.0
