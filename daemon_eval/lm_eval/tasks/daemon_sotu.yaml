include: _common
task: daemon_sotu
metadata:
  version: 2.0
