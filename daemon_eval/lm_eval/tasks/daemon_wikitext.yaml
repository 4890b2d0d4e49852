include: _common
task: daemon_wikitext
metadata:
  version: 2.0
